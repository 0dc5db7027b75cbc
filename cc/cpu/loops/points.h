// Boxes whose rows are too short for vectors. They go value by value, along planes or rows.
#pragma once

#include <utility>

#include "cc/core/crops.h"
#include "cc/cpu/loops/span.h"

IMGOPS_ISA_BEGIN

// Starting a row of vectors costs about as much as so many single values, and starting a plane,
// which the values of a few planes can share, as so many.
constexpr int64_t kValuesPerRowStart = 3, kValuesPerPlaneStart = 24, kFewPlanes = 4;
// So many planes and rows go together, while their lines stay in the first cache.
constexpr int64_t kPointsPerLine = 32;

// It does not depend on the instruction set, since the order of some sums depends on it.
IMGOPS_INLINE bool IsNarrow(int64_t planes, int64_t rows, int64_t row_values) {
  return row_values <= kValuesPerRowStart + (planes < kFewPlanes ? 0 : kValuesPerPlaneStart / rows);
}

IMGOPS_INLINE bool IsNarrow(const CropMap& map) {
  return IsNarrow(map.planes, map.size[0] * map.size[1], map.size[2] * map.channels);
}

// `count` steps, of `from` values in one tensor and `to` in the other.
struct Side {
  int64_t count, from, to;
};

// Calls `visit(from, to)` with the offsets of each value of a box.
template <class Visitor>
IMGOPS_INLINE void ForEachPoint(Side planes, Side rows, int64_t columns, Visitor&& visit) {
  for (int64_t plane = 0; plane < planes.count; plane += kPointsPerLine) {
    for (int64_t row = 0; row < rows.count; row += kPointsPerLine) {
      Side line{Min(rows.count - row, kPointsPerLine), rows.from, rows.to};
      Side other{Min(planes.count - plane, kPointsPerLine), planes.from, planes.to};
      if (other.count > line.count) std::swap(line, other);
      for (int64_t i = 0; i < other.count; ++i) {
        for (int64_t column = 0; column < columns; ++column) {
          int64_t from = plane * planes.from + row * rows.from + i * other.from + column;
          int64_t to = plane * planes.to + row * rows.to + i * other.to + column;
          for (int64_t n = line.count; n > 0; --n, from += line.from, to += line.to)
            visit(from, to);
        }
      }
    }
  }
}

// Calls `visit(image, crop)` for the values of `box` in so many planes, with their offsets from the
// first of those planes. The image's planes lie `plane_values` apart.
template <class Visitor>
IMGOPS_INLINE void ForEachPointOfCrop(const CropMap& map, const Position& at, const Box& box,
                                      int64_t planes, int64_t plane_values, Visitor&& visit) {
  const int64_t image_row = map.in[2] * map.channels, row = map.size[2] * map.channels;
  Side slices{box.high[0] - box.low[0], map.in[1] * image_row, map.size[1] * row};
  Side rows{box.high[1] - box.low[1], image_row, row};
  int64_t image = box.low[0] * slices.from + box.low[1] * rows.from + box.low[2] * map.channels;
  int64_t crop = (box.low[0] - at.start[0]) * slices.to + (box.low[1] - at.start[1]) * rows.to +
                 (box.low[2] - at.start[2]) * map.channels;
  if (slices.count > rows.count) std::swap(slices, rows);
  for (int64_t i = 0; i < slices.count; ++i, image += slices.from, crop += slices.to) {
    ForEachPoint({planes, plane_values, map.crop_pixels() * map.channels}, rows,
                 (box.high[2] - box.low[2]) * map.channels,
                 [&](int64_t from, int64_t to) { visit(image + from, crop + to); });
  }
}

// Writes some planes of the crop that begins at `crop`.
template <class T>
IMGOPS_INLINE void CopyNarrowCrop(const CropMap& map, const Position& at, Span planes,
                                  const T* images, Bytes fill, T* crop) {
  const int64_t plane_values = map.image_pixels() * map.channels;
  const int64_t crop_values = map.crop_pixels() * map.channels;
  const T* const from = images + (at.image * map.planes + planes.begin) * plane_values;
  T* const to = crop + planes.begin * crop_values;
  const Box box = map.Covered(at);
  bool inside = true;
  for (int d = 0; d < kCropAxes; ++d) inside &= box.high[d] - box.low[d] == map.size[d];
  if (!inside) Fill(reinterpret_cast<char*>(to), fill, planes.size() * crop_values * sizeof(T));
  if (box.empty()) return;
  ForEachPointOfCrop(map, at, box, planes.size(), plane_values,
                     [=](int64_t i, int64_t o) { memcpy(to + o, from + i, sizeof(T)); });
}

// Calls `visit(box, planes)` for the planes, of `height` rows each, that begin among `rows`.
template <class Visitor>
IMGOPS_INLINE void ForEachNarrowBox(Span rows, int64_t height, int64_t planes, Visitor&& visit) {
  const Span all{CeilDiv(rows.begin, height), CeilDiv(rows.end, height)};
  if (all.size() > 0) ForEachBlock(all, planes, visit);
}

IMGOPS_ISA_END
