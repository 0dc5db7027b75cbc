// The loops of a bilinear glimpse's gradients. The nearest one's is that of a crop.
#pragma once

#include "cc/cpu/loops/bilinear.h"
#include "cc/cpu/loops/crops.h"

IMGOPS_ISA_BEGIN

// Sums wait in buffers of this many values, whatever the size of the glimpse.
constexpr int64_t kBufferValues = 4096;

template <class T>
void BilinearGradBandsOf(const BandRange& range, const GlimpseInputs& in, void* images) {
  const int64_t channels = in.map.channels, width = in.map.image_row();
  const bool narrow = IsNarrow(in.map.planes, in.map.y.size, in.map.glimpse_row());
  SumBands<T>(range, narrow, images,
              [&](const Band& band, Span planes, Accumulator<T>* sums, int64_t plane_values) {
                const int64_t first = band.first_pixel * channels;
                const auto add = [=](int64_t row, int64_t column, auto values, int count) {
                  Accumulator<T>* const to = sums + (row * width + column - first);
                  WriteValues(to, ReadValues(to, count) + values, count);
                };
                for (const PlacedCrop& crop : band) {
                  const Box box = Overlap(range.map, band, crop);
                  if (box.empty()) continue;
                  const PlacedGlimpse<int64_t> glimpse(in.map, in.offsets, crop.crop);
                  const PlaneView<T> view =
                      glimpse.FromImage(static_cast<const T*>(in.glimpses), planes.begin);
                  const auto weights = glimpse.Weights<Accumulator<T>>().Flipped();
                  const Span rows{box.low[1], box.high[1]},
                      columns{box.low[2] * channels, box.high[2] * channels};
                  if (narrow) {
                    BlendPoints(
                        view, weights, {planes.size(), view.height * view.width, plane_values},
                        rows, columns, width,
                        [=](int64_t to, Accumulator<T> value) { sums[to - first] += value; });
                  } else {
                    BlendArea(view, weights, rows, columns, add);
                  }
                }
              });
}

void BilinearGradBands(const BandRange& range, const GlimpseInputs& in, void* images) {
  VisitFloat(in.scalar,
             [&](auto value) { BilinearGradBandsOf<decltype(value)>(range, in, images); });
}

// One sum per column, added up last: an order that vectorises alike at any vector width.
template <class T>
float OffsetGrad(const GlimpseInputs& in, int64_t index, int axis) {
  using Real = Accumulator<T>;
  const GlimpseMap& map = in.map;
  const PlacedGlimpse<int64_t> glimpse(map, in.offsets, index);
  const Neighbours<Real> neighbours = glimpse.Weights<Real>(axis == 0, axis == 1);
  const int64_t width = map.planes > 0 ? map.glimpse_row() : 0;
  if (width > 0 && IsNarrow(map.planes, map.y.size, width)) {
    const PlaneView<T> view =
        glimpse.OfImage(static_cast<const T*>(in.image), index / map.glimpses, 0, in.seed);
    if (SeesNoNoise(map, view)) {
      const T* const grad = glimpse.FromImage(static_cast<const T*>(in.glimpses), 0).plane;
      double total = 0;
      BlendPoints(view, neighbours, {map.planes, view.height * view.width, map.y.size * width},
                  {0, map.y.size}, {0, width}, width,
                  [&](int64_t at, Real slope) { total += ReadValue(grad + at) * slope; });
      return static_cast<float>(total);
    }
  }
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
      BlendArea(view, neighbours, {0, map.y.size}, columns, add);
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
