// The axes of an IndexMap as a kernel argument.
#pragma once

#include <algorithm>

#include "cc/core/index_map.h"

namespace imgops::cuda {

// Offsets within a span of this many scalars, and sums of two of them, fit in 32 bits.
constexpr int64_t kInt32Span = int64_t{1} << 30;

// The axes are stored at the end of the array, so the last two have fixed addresses.
// Unused entries are axes of size 1.
template <class Index>
struct DeviceAxes {
  AxisMap<Index> axes[kMaxRank];
  int first;

  explicit DeviceAxes(const IndexMap& map) : first(kMaxRank - map.rank()) {
    for (int d = 0; d < map.rank(); ++d) axes[first + d] = map.axes[d].template As<Index>();
  }
  IMGOPS_INLINE const AxisMap<Index>& y() const { return axes[kMaxRank - 2]; }
  IMGOPS_INLINE const AxisMap<Index>& x() const { return axes[kMaxRank - 1]; }

  // The pixel of the image that a pixel of the result reads, or kFill.
  IMGOPS_INLINE Index Source(Index pixel) const {
    Index source = 0;
    bool inside = true;
    IMGOPS_NO_UNROLL
    for (int d = first; d < kMaxRank; ++d) {
      const AxisMap<Index>& axis = axes[d];
      const Index tap = axis.taps == 1 ? 0 : axis.taps.Remainder(axis.tap_stride.Quotient(pixel));
      const Index x = axis.Source(tap, axis.out.Remainder(axis.out_stride.Quotient(pixel)));
      inside &= x != kFill;
      source += x * axis.image_stride;
    }
    return inside ? source : kFill;
  }
};

// Whether a kernel can address `planes` planes of `channels` values per pixel in 32 bits.
inline bool FitsInt32(const IndexMap& map, int64_t planes, int64_t channels) {
  return std::max(map.image_pixels(), map.out_pixels()) * channels * planes <= kInt32Span &&
         std::all_of(map.axes.begin(), map.axes.end(),
                     [](const Axis& axis) { return axis.FitsInt32(); });
}

}  // namespace imgops::cuda
