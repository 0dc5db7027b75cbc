// The loops of Glimpse's gradients.
#pragma once

#include "cc/cpu/isa.h"
#include "cc/cpu/loops/bilinear.h"

IMGOPS_ISA_BEGIN

// Sums wait in buffers of this many values, whatever the size of the image.
constexpr int64_t kBufferValues = 4096;

struct Area {
  Span rows, columns;
};

// The part of `area` that a glimpse reads, given the glimpse as the image sees it.
template <class T>
IMGOPS_INLINE Area Reach(const GlimpseMap& map, const PlaneView<T>& view, Area area) {
  const int64_t pixel = map.bilinear * map.channels;
  return {area.rows.Inside(view.top + map.bilinear, view.height + map.bilinear),
          area.columns.Inside(view.left + pixel, view.width + pixel)};
}

// Holds everything that the glimpses of one image read.
template <class T>
Area ReachOfAll(const GlimpseInputs& in, int64_t image) {
  const GlimpseMap& map = in.map;
  Area all = {};
  for (int64_t g = 0; g < map.glimpses; ++g) {
    const PlacedGlimpse<int64_t> glimpse(map, in.offsets, image * map.glimpses + g);
    const Area one = Reach(map, glimpse.FromImage(static_cast<const T*>(in.glimpses), 0),
                           {{0, map.y.in}, {0, map.image_row()}});
    all = g == 0 ? one : Area{all.rows.With(one.rows), all.columns.With(one.columns)};
  }
  return all;
}

// Adds every glimpse of one plane into `sums`, which holds `block` in rows of `pitch` values.
template <class T>
void AddGlimpses(const GlimpseInputs& in, int64_t image, int64_t plane, const Area block,
                 Accumulator<T>* sums, int64_t pitch) {
  const GlimpseMap& map = in.map;
  const auto add = [=](int64_t row, int64_t column, auto values, int count) {
    Accumulator<T>* to = sums + ((row - block.rows.begin) * pitch + (column - block.columns.begin));
    WriteValues(to, ReadValues(to, count) + values, count);
  };
  for (int64_t g = 0; g < map.glimpses; ++g) {
    const PlacedGlimpse<int64_t> glimpse(map, in.offsets, image * map.glimpses + g);
    const PlaneView<T> view = glimpse.FromImage(static_cast<const T*>(in.glimpses), plane);
    const Area part = Reach(map, view, block);
    if (map.bilinear) {
      BlendArea(view, glimpse.Weights<Accumulator<T>>().Flipped(), part.rows, part.columns, add);
      continue;
    }
    for (int64_t row = part.rows.begin; row < part.rows.end; ++row) {
      ForEachVector<T>(part.columns.size(), [&](int64_t i, int count) {
        const int64_t column = part.columns.begin + i;
        add(row, column, ReadValues(view.Address(row, column), count), count);
      });
    }
  }
}

// Sums `block` of one plane, whose first value is at `to` and which is still zero.
template <class T>
void SumBlock(const GlimpseInputs& in, int64_t image, int64_t plane, const Area block, T* to) {
  const int64_t width = in.map.image_row(), pitch = block.columns.size();
  if constexpr (std::is_floating_point_v<T>) {
    AddGlimpses<T>(in, image, plane, block, to, width);
  } else {
    Accumulator<T> sums[kBufferValues];
    memset(sums, 0, block.rows.size() * pitch * sizeof *sums);
    AddGlimpses<T>(in, image, plane, block, sums, pitch);
    for (int64_t row = 0; row < block.rows.size(); ++row) {
      ForEachVector<T>(pitch, [&](int64_t i, int count) {
        WriteValues(to + row * width + i, ReadValues(sums + row * pitch + i, count), count);
      });
    }
  }
}

template <class T>
void GlimpseGradRowsOf(const GlimpseInputs& in, Span range, T* images) {
  const int64_t height = in.map.y.in, width = in.map.image_row(), planes = in.map.planes;
  ForEachBlock(range, planes * height, [&](int64_t image, Span image_rows) {
    const Area read = ReachOfAll<T>(in, image);
    const int64_t block_rows =
        kBufferValues / Clamp<int64_t>(read.columns.size(), 1, kBufferValues);
    ForEachBlock(image_rows, height, [&](int64_t plane, Span rows) {
      T* const to = images + (image * planes + plane) * height * width;
      const Span down = rows.Inside(-read.rows.begin, read.rows.size());
      // Zeros are written just before the sums that land on them, while they are in the cache.
      int64_t zeroed = rows.begin;
      const auto zero_until = [&](int64_t row) {
        memset(static_cast<void*>(to + zeroed * width), 0, (row - zeroed) * width * sizeof(T));
        zeroed = row;
      };
      for (int64_t row = down.begin; row < down.end; row += block_rows) {
        zero_until(Min(row + block_rows, down.end));
        for (int64_t x = read.columns.begin; x < read.columns.end; x += kBufferValues) {
          const Area block = {{row, zeroed}, {x, Min(x + kBufferValues, read.columns.end)}};
          SumBlock(in, image, plane, block, to + row * width + x);
        }
      }
      zero_until(rows.end);
    });
  });
}

void GlimpseGradRows(const GlimpseInputs& in, int64_t begin, int64_t end, void* image) {
  VisitFloat(in.scalar, [&](auto value) {
    GlimpseGradRowsOf(in, {begin, end}, static_cast<decltype(value)*>(image));
  });
}

// One sum per column, added up last: an order that vectorises alike at any vector width.
template <class T>
float OffsetGrad(const GlimpseInputs& in, int64_t index, int axis) {
  using Real = Accumulator<T>;
  const GlimpseMap& map = in.map;
  const PlacedGlimpse<int64_t> glimpse(map, in.offsets, index);
  const Corners<Real> corners = glimpse.Weights<Real>(axis == 0, axis == 1);
  const int64_t width = map.planes > 0 ? map.glimpse_row() : 0;
  Real sums[kBufferValues], total = 0;
  for (int64_t column = 0; column < width; column += kBufferValues) {
    const Span columns{column, Min(column + kBufferValues, width)};
    memset(sums, 0, columns.size() * sizeof(Real));
    for (int64_t plane = 0; plane < map.planes; ++plane) {
      const PlaneView<T> view =
          glimpse.OfImage(static_cast<const T*>(in.image), index / map.glimpses, plane, in.seed);
      const T* grad = glimpse.FromImage(static_cast<const T*>(in.glimpses), plane).plane;
      const auto add = [=, &sums](int64_t row, int64_t at, auto slopes, int count) {
        Real* const sum = sums + (at - column);
        const auto products = ReadValues(grad + row * width + at, count) * slopes;
        WriteValues(sum, ReadValues(sum, count) + products, count);
      };
      BlendArea(view, corners, {0, map.y.size}, columns, add);
    }
    for (int64_t i = 0; i < columns.size(); ++i) total += sums[i];
  }
  return static_cast<float>(total);
}

void OffsetsGrad(const GlimpseInputs& in, int64_t begin, int64_t end, float* offsets_grad) {
  VisitFloat(in.scalar, [&](auto value) {
    for (int64_t i = 2 * begin; i < 2 * end; ++i) {
      offsets_grad[i] = OffsetGrad<decltype(value)>(in, i / 2, i % 2);
    }
  });
}

IMGOPS_ISA_END
