// The loops of Crop, and of the kernels that sum crops.
#pragma once

#include <memory>
#include <utility>

#include "cc/cpu/isa.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

// Crops lie at random, so rows this far on are prefetched.
constexpr int kCropRowsAhead = 4;

void CropRows(const CropInputs& in, int64_t begin, int64_t end, const char* fill_pattern,
              void* crops) {
  const CropMap& map = in.map;
  const Bytes fill = Load(fill_pattern);
  const int64_t pixel = map.channels * Element{in.scalar}.bytes();
  const int64_t image_row = map.in[2] * pixel, row = map.size[2] * pixel;
  const int64_t height = map.size[1], crop_rows = map.planes * map.size[0] * height;
  char* to = static_cast<char*>(crops) + begin * row;
  for (int64_t crop = begin / crop_rows, next = begin; next < end; ++crop) {
    const Position at = AtCorners{in.corners}(map, crop);
    const Box box = map.Covered(at);
    const int64_t before = (box.low[2] - at.start[2]) * pixel,
                  bytes = (box.high[2] - box.low[2]) * pixel;
    const int64_t own = next - crop * crop_rows, stop = Min(end, (crop + 1) * crop_rows);
    int64_t y = own ? own % height : 0, z = own ? own / height % map.size[0] : 0;
    int64_t plane = at.image * map.planes + (own ? own / height / map.size[0] : 0);
    for (; next < stop; ++next, to += row) {
      const int64_t depth = at.start[0] + z, down = at.start[1] + y;
      if (bytes <= 0 || depth < 0 || depth >= map.in[0] || down < 0 || down >= map.in[1]) {
        Fill(to, fill, row);
      } else {
        const char* const from = static_cast<const char*>(in.values) +
                                 ((plane * map.in[0] + depth) * map.in[1] + down) * image_row +
                                 box.low[2] * pixel;
        Prefetch(from, kCropRowsAhead * image_row);
        Copy(to + before, from, bytes, kCropRowsAhead * image_row);
        if (bytes < row)
          Fill(to, fill, before), Fill(to + before + bytes, fill, row - before - bytes);
      }
      if (++y < height) continue;
      y = 0;
      if (++z == map.size[0]) z = 0, ++plane;
    }
  }
}

// The part of a crop that counts within a band.
IMGOPS_INLINE Box Overlap(const CropMap& map, const Band& band, const PlacedCrop& crop) {
  Box box = map.Covered(crop.position);
  for (int d = 0; d < kCropAxes; ++d) {
    box.low[d] = Max(box.low[d], band.box.low[d]);
    box.high[d] = Min(box.high[d], band.box.high[d]);
  }
  return box;
}

// Calls `visit(crop, pixel of the band, pixel of the crop, pixels)` for each row that they share.
template <class Visitor>
IMGOPS_INLINE void ForEachSharedRow(const CropMap& map, const Band& band, Visitor&& visit) {
  for (const PlacedCrop& crop : band) {
    const Box box = Overlap(map, band, crop);
    if (box.empty()) continue;
    const int64_t* const start = crop.position.start;
    for (int64_t z = box.low[0]; z < box.high[0]; ++z) {
      for (int64_t y = box.low[1]; y < box.high[1]; ++y) {
        visit(crop.crop, (z * map.in[1] + y) * map.in[2] + box.low[2] - band.first_pixel,
              ((z - start[0]) * map.size[1] + y - start[1]) * map.size[2] + box.low[2] - start[2],
              box.high[2] - box.low[2]);
      }
    }
  }
}

// Calls `visit(band, plane, values)` for items that count the planes of each band.
template <class T, class Visitor>
IMGOPS_INLINE void ForEachBand(const BandRange& range, void* images, Visitor&& visit) {
  const CropMap& map = range.map;
  for (int64_t item = range.begin, number = item / map.planes; item < range.end; ++number) {
    const Band band = range.bands[number];
    for (int64_t plane = item - number * map.planes; plane < map.planes && item < range.end;
         ++plane, ++item) {
      const int64_t pixel =
          (band.image * map.planes + plane) * map.image_pixels() + band.first_pixel;
      visit(band, plane, static_cast<T*>(images) + pixel * map.channels);
    }
  }
}

// Writes each band as the sums that `add(band, plane, sums)` makes from zero.
template <class T, class Adder>
IMGOPS_INLINE void SumBands(const BandRange& range, void* images, Adder&& add) {
  constexpr bool kNarrow = !std::is_floating_point_v<T>;
  const int64_t channels = range.map.channels;
  const std::unique_ptr<float[]> buffer(kNarrow ? new float[range.bands.most_pixels() * channels]
                                                : nullptr);
  ForEachBand<T>(range, images, [&](const Band& band, int64_t plane, T* to) {
    const int64_t total = band.pixels * channels;
    if (!kNarrow || band.first == band.last) memset(static_cast<void*>(to), 0, total * sizeof(T));
    if constexpr (!kNarrow) {
      add(band, plane, to);
    } else if (band.first != band.last) {
      memset(buffer.get(), 0, total * sizeof(float));
      add(band, plane, buffer.get());
      NarrowValues(to, buffer.get(), total);
    }
  });
}

template <class T>
void CropGradBandsOf(const BandRange& range, const T* crops, void* images) {
  const CropMap& map = range.map;
  const int64_t channels = map.channels, plane_values = map.crop_pixels() * channels;
  SumBands<T>(range, images, [&](const Band& band, int64_t plane, Accumulator<T>* sums) {
    ForEachSharedRow(map, band, [&](int64_t crop, int64_t to, int64_t from, int64_t pixels) {
      const T* const values = crops + (crop * map.planes + plane) * plane_values;
      AddValues(sums + to * channels, values + from * channels, pixels * channels);
    });
  });
}

void CropGradBands(const BandRange& range, const CropInputs& in, void* images) {
  VisitFloat(in.scalar, [&](auto value) {
    CropGradBandsOf(range, static_cast<const decltype(value)*>(in.values), images);
  });
}

// Calls `visit(channels)`, with a constant for the counts that are too small to vectorise alone.
template <class Visitor>
IMGOPS_INLINE void WithChannels(int64_t channels, Visitor&& visit) {
  if (channels == 1) return visit(std::integral_constant<int, 1>{});
  if (channels == 2) return visit(std::integral_constant<int, 2>{});
  if (channels == 3) return visit(std::integral_constant<int, 3>{});
  if (channels == 4) return visit(std::integral_constant<int, 4>{});
  if (channels == 8) return visit(std::integral_constant<int, 8>{});
  visit(channels);
}

template <class T, class Count>
IMGOPS_INLINE void AddWeighted(T* __restrict sums, const T* __restrict values,
                               const T* __restrict weights, int64_t pixels, Count channels) {
  for (int64_t i = 0; i < pixels; ++i, sums += channels, values += channels) {
    for (int64_t c = 0; c < channels; ++c) sums[c] += weights[i] * values[c];
  }
}

template <class T>
void AddCropsBandsOf(const BandRange& range, const T* crops, const T* weights, void* images) {
  const CropMap& map = range.map;
  WithChannels(map.channels, [&](auto channels) {
    ForEachBand<T>(range, images, [&](const Band& band, int64_t plane, T* sums) {
      ForEachSharedRow(map, band, [&](int64_t crop, int64_t to, int64_t from, int64_t pixels) {
        const T* const values = crops + (crop * map.planes + plane) * map.crop_pixels() * channels;
        AddWeighted(sums + to * channels, values + from * channels, weights + from, pixels,
                    channels);
      });
    });
  });
}

template <class T, class Count>
IMGOPS_INLINE void DivideValues(T* __restrict values, const T* __restrict cover, int64_t pixels,
                                Count channels) {
  for (int64_t i = 0; i < pixels; ++i, values += channels) {
    for (int64_t c = 0; c < channels; ++c) values[c] = cover[i] == 0 ? 0 : values[c] / cover[i];
  }
}

template <class T>
void DivideBandsOf(const BandRange& range, const T* weights, void* images) {
  const std::unique_ptr<T[]> buffer(new T[range.bands.most_pixels()]);
  T* const cover = buffer.get();
  bool is_first = true;
  ForEachBand<T>(range, images, [&](const Band& band, int64_t plane, T* values) {
    if (std::exchange(is_first, false) || plane == 0) {
      memset(cover, 0, band.pixels * sizeof(T));
      ForEachSharedRow(range.map, band, [&](int64_t, int64_t to, int64_t from, int64_t pixels) {
        AddValues(cover + to, weights + from, pixels);
      });
    }
    WithChannels(range.map.channels,
                 [&](auto channels) { DivideValues(values, cover, band.pixels, channels); });
  });
}

void AddCropsBands(const BandRange& range, const CropInputs& in, void* images) {
  VisitWideFloat(in.scalar, [&](auto value) {
    using T = decltype(value);
    AddCropsBandsOf(range, static_cast<const T*>(in.values), static_cast<const T*>(in.weights),
                    images);
  });
}

void DivideBands(const BandRange& range, const CropInputs& in, void* images) {
  VisitWideFloat(in.scalar, [&](auto value) {
    DivideBandsOf(range, static_cast<const decltype(value)*>(in.weights), images);
  });
}

IMGOPS_ISA_END
