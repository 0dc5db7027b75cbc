// The loops of Crop, and of the kernels that sum crops.
#pragma once

#include <memory>
#include <utility>

#include "cc/cpu/isa.h"
#include "cc/cpu/loops/points.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

// Crops lie at random, so rows this far on are prefetched, or in a volume the next slice.
constexpr int kCropRowsAhead = 4;
// The sums of a group of planes stay in the second cache.
constexpr int64_t kGroupValues = 128 << 10;

template <class T>
void NarrowCropsOf(const CropInputs& in, Span rows, Bytes fill, T* crops) {
  const CropMap& map = in.map;
  const int64_t values = map.planes * map.crop_pixels() * map.channels;
  ForEachNarrowBox(rows, map.size[0] * map.size[1], map.planes, [&](int64_t crop, Span planes) {
    CopyNarrowCrop(map, AtCorners{in.corners}(map, crop), planes, static_cast<const T*>(in.values),
                   fill, crops + crop * values);
  });
}

void CropRows(const CropInputs& in, int64_t begin, int64_t end, const char* fill_pattern,
              void* crops) {
  const CropMap& map = in.map;
  const Bytes fill = Load(fill_pattern);
  if (IsNarrow(map)) {
    return VisitScalar(in.scalar, [&](auto value) {
      NarrowCropsOf(in, {begin, end}, Load(fill_pattern), static_cast<decltype(value)*>(crops));
    });
  }
  const int64_t pixel = map.channels * Element{in.scalar}.bytes();
  const int64_t image_row = map.in[2] * pixel, row = map.size[2] * pixel;
  const int64_t height = map.size[1], crop_rows = map.planes * map.size[0] * height;
  const int64_t ahead = (map.size[0] > 1 ? map.in[1] : kCropRowsAhead) * image_row;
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
        Copy(to + before, from, bytes, ahead);
        PrefetchRowEnd(from, bytes, ahead);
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

// Calls `visit(band, planes, values)` for items that count the planes of each band, with up to
// `group` planes at once.
template <class T, class Visitor>
IMGOPS_INLINE void ForEachBand(const BandRange& range, int64_t group, void* images,
                               Visitor&& visit) {
  const CropMap& map = range.map;
  ForEachBlock({range.begin, range.end}, map.planes,
               [&](int64_t number, Span planes) __attribute__((always_inline)) {
                 const Band band = range.bands[number];
                 for (int64_t plane = planes.begin; plane < planes.end; plane += group) {
                   const int64_t pixel =
                       (band.image * map.planes + plane) * map.image_pixels() + band.first_pixel;
                   visit(band, Span{plane, Min(plane + group, planes.end)},
                         static_cast<T*>(images) + pixel * map.channels);
                 }
               });
}

// Writes each band as the sums that `add(band, planes, sums, plane_values)` makes from zero. Only
// narrow crops get more than one plane at once.
template <class T, class Adder>
IMGOPS_INLINE void SumBands(const BandRange& range, bool narrow, void* images, Adder&& add) {
  constexpr bool kHalf = !std::is_floating_point_v<T>;
  const CropMap& map = range.map;
  const int64_t plane_values = map.image_pixels() * map.channels;
  const int64_t most_values = range.bands.most_pixels() * map.channels;
  const int64_t group = narrow ? Clamp<int64_t>(kGroupValues / most_values, 1, map.planes) : 1;
  const std::unique_ptr<float[]> buffer(kHalf ? new float[group * most_values] : nullptr);
  ForEachBand<T>(range, group, images, [&](const Band& band, Span planes, T* to) {
    const int64_t total = band.pixels * map.channels;
    // The planes of a small image are adjacent.
    const int64_t pieces = total == plane_values ? 1 : planes.size();
    const int64_t piece_values = total * planes.size() / pieces;
    for (int64_t i = 0; i < pieces && (!kHalf || band.first == band.last); ++i) {
      memset(static_cast<void*>(to + i * plane_values), 0, piece_values * sizeof(T));
    }
    if constexpr (!kHalf) {
      add(band, planes, to, plane_values);
    } else if (band.first != band.last) {
      memset(buffer.get(), 0, total * planes.size() * sizeof(float));
      add(band, planes, buffer.get(), total);
      for (int64_t i = 0; i < pieces; ++i) {
        NarrowValues(to + i * plane_values, buffer.get() + i * total, piece_values);
      }
    }
  });
}

template <class T>
void CropGradBandsOf(const BandRange& range, const T* crops, void* images) {
  const CropMap& map = range.map;
  const int64_t channels = map.channels, crop_values = map.crop_pixels() * channels;
  const bool narrow = IsNarrow(map);
  const auto add = [&](const Band& band, Span planes, Accumulator<T>* sums, int64_t plane_values) {
    const auto values_of = [&](int64_t crop) {
      return crops + (crop * map.planes + planes.begin) * crop_values;
    };
    if (!narrow) {
      return ForEachSharedRow(
          map, band, [&](int64_t crop, int64_t to, int64_t from, int64_t pixels) {
            AddValues(sums + to * channels, values_of(crop) + from * channels, pixels * channels);
          });
    }
    for (const PlacedCrop& crop : band) {
      const Box box = Overlap(map, band, crop);
      if (box.empty()) continue;
      const T* const values = values_of(crop.crop);
      const int64_t first = band.first_pixel * channels;
      ForEachPointOfCrop(
          map, crop.position, box, planes.size(), plane_values,
          [=](int64_t to, int64_t from) { sums[to - first] += ReadValue(values + from); });
    }
  };
  SumBands<T>(range, narrow, images, add);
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
  const int64_t pixel_bytes = map.channels * sizeof(T);
  WithChannels(map.channels, [&](auto channels) {
    ForEachBand<T>(range, 1, images, [&](const Band& band, Span plane, T* sums) {
      // The sums are short rows far apart. The same ones come next in the next plane, or band.
      const int64_t ahead = plane.end < map.planes ? map.image_pixels()
                                                   : band.pixels - plane.begin * map.image_pixels();
      ForEachSharedRow(map, band, [&](int64_t crop, int64_t to, int64_t from, int64_t pixels) {
        const T* const values =
            crops + (crop * map.planes + plane.begin) * map.crop_pixels() * channels;
        PrefetchAll(sums + to * channels, pixels * pixel_bytes, ahead * pixel_bytes);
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
  ForEachBand<T>(range, 1, images, [&](const Band& band, Span plane, T* values) {
    if (std::exchange(is_first, false) || plane.begin == 0) {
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
