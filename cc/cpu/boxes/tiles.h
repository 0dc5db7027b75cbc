// The loops of map_tiles, which add weighted crops and divide by the sum of their weights.
#pragma once

#include "cc/cpu/boxes/gradient.h"

IMGOPS_ISA_BEGIN

// Calls `visit(crop, pixel of the band, pixel of the crop, pixels)` for each row that counts.
template <class Visitor>
IMGOPS_INLINE void ForEachSharedRow(const BandCall& call, const Band& band, const Visitor& visit) {
  const CropMap& map = call.plan.map;
  for (int64_t i = band.boxes.begin; i < band.boxes.end; ++i) {
    const int64_t crop = call.bands.NumberOfBox(i);
    const Position at = AtCorners{call.plan.corners}.In(band.image, map, crop);
    Box box = map.Covered(at);
    for (int d = 0; d < kCropAxes; ++d)
      box.low[d] = Max(box.low[d], band.box.low[d]),
      box.high[d] = Min(box.high[d], band.box.high[d]);
    for (int64_t z = box.low[0]; z < box.high[0] && !box.empty(); ++z) {
      for (int64_t y = box.low[1]; y < box.high[1]; ++y) {
        visit(crop, (z * map.in[1] + y) * map.in[2] + box.low[2] - band.first_pixel,
              ((z - at.start[0]) * map.size[1] + y - at.start[1]) * map.size[2] + box.low[2] -
                  at.start[2],
              box.high[2] - box.low[2]);
      }
    }
  }
}

// Calls `visit(channels)`, with a constant for the counts that are too small to vectorise alone.
template <class T, class Visitor>
IMGOPS_INLINE void WithChannels(int64_t channels, Visitor&& visit) {
  if (channels == 1) return visit(Constant<1>{});
  if constexpr (std::is_same_v<T, float>) {
    if (channels == 2) return visit(Constant<2>{});
    if (channels == 3) return visit(Constant<3>{});
    if (channels == 4) return visit(Constant<4>{});
    if (channels == 8) return visit(Constant<8>{});
  }
  visit(channels);
}

template <class T, class Count>
IMGOPS_INLINE void AddRow(T* __restrict sums, const T* __restrict values,
                          const Accumulator<T>* __restrict weights, int64_t pixels,
                          Count channels) {
  for (int64_t i = 0; i < pixels; ++i, sums += channels, values += channels) {
    for (int64_t c = 0; c < channels; ++c)
      sums[c] = Narrow<T>(Widen(sums[c]) + weights[i] * Widen(values[c]));
  }
}

template <class T, class Count>
IMGOPS_INLINE void DivideRow(T* __restrict values, const T* __restrict cover, int64_t pixels,
                             Count channels) {
  for (int64_t i = 0; i < pixels; ++i, values += channels) {
    for (int64_t c = 0; c < channels; ++c) values[c] = cover[i] == 0 ? 0 : values[c] / cover[i];
  }
}

template <class T>
void AddWeightedOf(const BandCall& call, WorkQueue& queue, const T* crops,
                   const Accumulator<T>* weights) {
  const CropMap& map = call.plan.map;
  const int64_t pixel_bytes = map.channels * sizeof(T);
  WithChannels<T>(map.channels, [&](auto channels) {
    ForEachBand<T>(call, queue, 1, [&](const Band& band, Span plane, T* sums) {
      // The sums are short rows far apart. The same ones come next in the next plane, or band.
      const int64_t ahead = plane.end < map.planes ? map.image_pixels()
                                                   : band.pixels - plane.begin * map.image_pixels();
      ForEachSharedRow(call, band, [&](int64_t crop, int64_t to, int64_t from, int64_t pixels) {
        const T* const values =
            crops + (crop * map.planes + plane.begin) * map.crop_pixels() * channels;
        PrefetchAll(sums + to * channels, pixels * pixel_bytes, ahead * pixel_bytes);
        AddRow(sums + to * channels, values + from * channels, weights + from, pixels, channels);
      });
    });
  });
}

template <class T>
void DivideByCoverOf(const BandCall& call, WorkQueue& queue, const T* weights) {
  const CropMap& map = call.plan.map;
  std::vector<T> cover;
  ForEachBand<T>(call, queue, map.planes, [&](const Band& band, Span planes, T* values) {
    cover.assign(band.pixels, 0);
    ForEachSharedRow(call, band, [&](int64_t, int64_t to, int64_t from, int64_t pixels) {
      AddValues(cover.data() + to, weights + from, pixels);
    });
    WithChannels<T>(map.channels, [&](auto channels) {
      for (int64_t i = 0; i < planes.size(); ++i)
        DivideRow(values + i * call.plan.plane_values(), cover.data(), band.pixels, channels);
    });
  });
}

void AddWeighted(const BandCall& call, WorkQueue& queue) {
  VisitFloat(call.plan.scalar, [&](auto value) {
    using T = decltype(value);
    AddWeightedOf(call, queue, static_cast<const T*>(call.boxes),
                  static_cast<const Accumulator<T>*>(call.weights));
  });
}

void DivideByCover(const BandCall& call, WorkQueue& queue) {
  VisitWideFloat(call.plan.scalar, [&](auto value) {
    DivideByCoverOf(call, queue, static_cast<const decltype(value)*>(call.weights));
  });
}

IMGOPS_ISA_END
