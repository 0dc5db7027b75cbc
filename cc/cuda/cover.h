// Finds the crops that cover a pixel, in time that does not grow with the number of other crops.
//
// The image is cut into cells of a crop's size, and the crops are sorted by the cell of their
// corner. Those that cover a pixel then lie in two cells per axis.
#pragma once

#include "cc/core/crops.h"
#include "cc/cuda/cuda_kernels.h"
#include "cc/cuda/launch.h"
#include "cc/cuda/sort.h"

namespace imgops::cuda {

// Up to this many candidates, looking at each costs less than the launches of a sort.
constexpr int64_t kMaxUnsortedCrops = 16;

// A GPU divides several times faster in 32 bits.
IMGOPS_INLINE int64_t Divide(int64_t n, int64_t divisor) {
  if (divisor == 1) return n;
  return (n | divisor) >> 32 ? n / divisor
                             : static_cast<uint32_t>(n) / static_cast<uint32_t>(divisor);
}

// A value of a tensor [items, planes, sides..., channels].
struct Point {
  int64_t item, plane, at[kCropAxes], channel;
};

IMGOPS_INLINE Point PointOf(int64_t index, const int64_t (&sides)[kCropAxes], int64_t planes,
                            int64_t channels) {
  const auto next = [&](int64_t size) {
    const int64_t whole = index;
    index = Divide(whole, size);
    return whole - index * size;
  };
  Point point;
  point.channel = next(channels);
  IMGOPS_UNROLL
  for (int d = kCropAxes - 1; d >= 0; --d) point.at[d] = next(sides[d]);
  point.plane = next(planes);
  point.item = index;
  return point;
}

// The first of keys[begin:end] that is not less than `key`.
IMGOPS_INLINE int64_t LowerBound(const uint32_t* keys, int64_t begin, int64_t end, int64_t key) {
  while (begin < end) {
    const int64_t middle = begin + (end - begin) / 2;
    if (keys[middle] < key) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

template <class Placer>
struct Cover {
  CropMap map;
  Placer place;
  int64_t cells[kCropAxes];
  int64_t cell_size[kCropAxes];
  const uint32_t *keys,
      *sorted;  // the cells in order, and their crops; null if there are few crops

  // For a start that is less than a crop's size before the image.
  IMGOPS_INLINE int64_t CellAlong(int d, int64_t start) const {
    return Divide(start + map.size[d] - 1, cell_size[d]);
  }
  IMGOPS_INLINE int64_t Cell(int64_t image, int64_t z, int64_t y, int64_t x) const {
    return ((image * cells[0] + z) * cells[1] + y) * cells[2] + x;
  }

  // Calls `visit(crop, pixel of the crop)` for each crop that counts for a point of the images,
  // always in the same order.
  template <class Visitor>
  IMGOPS_INLINE void ForEach(const Point& point, Visitor&& visit) const {
    int64_t low[kCropAxes] = {}, high[kCropAxes] = {};
    IMGOPS_UNROLL
    for (int d = 0; d < kCropAxes; ++d) {
      if (sorted)
        low[d] = CellAlong(d, point.at[d] - map.size[d] + 1), high[d] = CellAlong(d, point.at[d]);
    }
    IMGOPS_NO_UNROLL
    for (int64_t z = low[0]; z <= high[0]; ++z) {
      IMGOPS_NO_UNROLL
      for (int64_t y = low[1]; y <= high[1]; ++y) {
        int64_t i = point.item * map.per_image, end = map.per_image ? i + map.per_image : map.crops;
        if (sorted) {
          i = LowerBound(keys, 0, map.crops, Cell(point.item, z, y, low[2]));
          end = LowerBound(keys, i, map.crops, Cell(point.item, z, y, high[2]) + 1);
        }
        IMGOPS_NO_UNROLL
        for (; i < end; ++i) {
          const int64_t crop = sorted ? sorted[i] : i;
          const Position position = place(map, crop);
          const Box box = map.Covered(position);
          bool covers = position.image == point.item;
          int64_t pixel = 0;
          IMGOPS_UNROLL
          for (int d = 0; d < kCropAxes; ++d) {
            covers &= box.low[d] <= point.at[d] && point.at[d] < box.high[d];
            pixel = covers ? pixel * map.size[d] + point.at[d] - position.start[d] : 0;
          }
          if (covers) visit(crop, pixel);
        }
      }
    }
  }
};

template <class Placer>
struct FindCellsBody {
  Cover<Placer> cover;
  uint32_t *keys, *crops, nowhere;

  IMGOPS_INLINE void operator()(int64_t crop) const {
    const Position at = cover.place(cover.map, crop);
    crops[crop] = crop;
    keys[crop] = cover.map.Covered(at).empty()
                     ? nowhere
                     : cover.Cell(at.image, cover.CellAlong(0, at.start[0]),
                                  cover.CellAlong(1, at.start[1]), cover.CellAlong(2, at.start[2]));
  }
};

template <class Placer>
Cover<Placer> MakeCover(void* stream, const Scratch& scratch, const CropMap& map,
                        const Placer& place) {
  Cover<Placer> cover{map, place, {}, {}, nullptr, nullptr};
  if ((map.per_image ? map.per_image : map.crops) <= kMaxUnsortedCrops) return cover;
  Require(map.images <= INT32_MAX, "a GPU sorts the boxes of 2^31 - 1 images at most");
  // Cells grow until a key can number them.
  double cells = UINT32_MAX;
  for (int64_t times = 1; cells >= UINT32_MAX; times *= 2) {
    cells = map.images;
    for (int d = 0; d < kCropAxes; ++d) {
      cover.cell_size[d] = Min(map.size[d], 2 * kMaxElements / times) * times;
      cells *= cover.cells[d] = cover.CellAlong(d, map.in[d] - 1) + 1;
    }
  }
  Sort sort(map.crops, cells);
  sort.Use(scratch(sort.bytes()));
  LaunchThreads(stream, map.crops,
                FindCellsBody<Placer>{cover, sort.keys(), sort.numbers(), uint32_t(cells)});
  sort.Run(stream);
  cover.keys = sort.keys(), cover.sorted = sort.numbers();
  return cover;
}

}  // namespace imgops::cuda
