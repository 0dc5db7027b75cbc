// Adds up the readers of one pack of the image, in several planes at once.
#pragma once

#include "cc/core/kernels.h"
#include "cc/cuda/device_map.h"
#include "cc/cuda/pack.h"

namespace imgops::cuda {

// A thread takes readers first, first + step, and so on: along x, along y, and of all other axes.
struct ReaderShare {
  int first[3] = {0, 0, 0}, step[3] = {1, 1, 1};
};

template <class T, int kLanes, int kPlanes, bool kBlend, class Index>
struct ReaderSums {
  using Values = Pack<T, kLanes>;
  using Wide = Accumulator<T>;

  struct Totals {
    Wide sums[kPlanes][kLanes] = {}, weight = 0;
  };

  DeviceAxes<Index> map;
  Divisor<Index> pixel_packs, image_plane_packs;
  Index values_plane_packs;
  int64_t planes;
  const Values* values;
  Blending blending;
  Values* image;

  // `channels` counts scalars.
  ReaderSums(const IndexMap& map, int64_t channels, const void* values, Blending blending,
             void* image)
      : map(map),
        pixel_packs(channels / kLanes),
        image_plane_packs(map.image_pixels() * (channels / kLanes)),
        values_plane_packs(map.out_pixels() * (channels / kLanes)),
        planes(map.planes),
        values(static_cast<const Values*>(values)),
        blending(blending),
        image(static_cast<Values*>(image)) {}

  IMGOPS_INLINE Totals Add(int64_t first_plane, Index pack, const ReaderShare share) const {
    const Index pixel = pixel_packs.Quotient(pack);
    const int own_planes = Min<int64_t>(kPlanes, planes - first_plane);
    const Values* from = values + first_plane * values_plane_packs + (pack - pixel * pixel_packs);
    const AxisMap<Index>&y = map.y(), &x = map.x();
    const Index row = x.in.Quotient(pixel);
    const Readers<Index> across = x.ReadersOf(pixel - row * x.in);
    const Readers<Index> down = y.ReadersOf(y.in.Remainder(row));

    Totals totals;
    ForEachSlice(pixel, share, [&](Index slice_offset, Index slice_tap) {
      IMGOPS_NO_UNROLL
      for (Index i = share.first[1]; i < down.count; i += share.step[1]) {
        const Index row_offset = slice_offset + y.Offset(down, i);
        IMGOPS_NO_UNROLL
        for (Index j = share.first[0]; j < across.count; j += share.step[0]) {
          const Index reader = (row_offset + x.Offset(across, j)) * pixel_packs;
          Held<Values> loaded[kPlanes] = {};
          IMGOPS_UNROLL
          for (int p = 0; p < kPlanes; ++p) {
            if (p < own_planes) loaded[p] = Hold(Load(from + (reader + p * values_plane_packs)));
          }
          Wide weight = 1;
          if constexpr (kBlend) {
            const Index tap = (slice_tap * y.taps + y.Tap(down, i)) * x.taps + x.Tap(across, j);
            if (blending.weights) weight = Load(static_cast<const Wide*>(blending.weights) + tap);
            totals.weight += weight;
          }
          IMGOPS_UNROLL
          for (int p = 0; p < kPlanes; ++p) {
            IMGOPS_UNROLL
            for (int k = 0; k < kLanes; ++k)
              totals.sums[p][k] += weight * Widen(Release<Values>(loaded[p]).lane[k]);
          }
        }
      }
    });
    return totals;
  }

  IMGOPS_INLINE void Write(int64_t plane, Index pack, const Wide (&sums)[kLanes],
                           Wide weight) const {
    Values result;
    IMGOPS_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      const bool mean = kBlend && blending.mean;
      result.lane[i] = Narrow<T>(!mean ? sums[i] : weight == 0 ? 0 : sums[i] / weight);
    }
    if (plane < planes) Store(image + (plane * image_plane_packs + pack), result);
  }

 private:
  // Calls `visit(offset, tap)` for the readers along the axes before y. Any rank works without a
  // stack, at the price of finding each axis's readers once per slice.
  template <class Visitor>
  IMGOPS_INLINE void ForEachSlice(Index pixel, const ReaderShare& share, Visitor&& visit) const {
    const auto readers_along = [&](const AxisMap<Index>& axis) {
      return axis.ReadersOf(axis.in.Remainder(axis.image_stride.Quotient(pixel)));
    };
    Index total = 1;
    IMGOPS_NO_UNROLL
    for (int d = map.first; d < kMaxRank - 2; ++d) total *= readers_along(map.axes[d]).count;
    IMGOPS_NO_UNROLL
    for (Index slice = share.first[2]; slice < total; slice += share.step[2]) {
      Index rest = slice, offset = 0, tap = 0, inner_taps = 1;
      IMGOPS_NO_UNROLL
      for (int d = kMaxRank - 3; d >= map.first; --d) {
        const AxisMap<Index>& axis = map.axes[d];
        const Readers<Index> readers = readers_along(axis);
        const Index m = rest % readers.count;
        rest /= readers.count;
        offset += axis.Offset(readers, m);
        tap += axis.Tap(readers, m) * inner_taps;
        inner_taps *= axis.taps;
      }
      visit(offset, tap);
    }
  }
};

// Whether threads that each take `planes_per_thread` planes can be counted and work in 32 bits.
inline bool SumFitsInt32(const IndexMap& map, int planes_per_thread, int64_t channels) {
  const int64_t turns = CeilDiv<int64_t>(map.planes, planes_per_thread);
  return turns * map.image_pixels() * channels <= kInt32Span &&
         FitsInt32(map, Min<int64_t>(map.planes, planes_per_thread), channels);
}

}  // namespace imgops::cuda
