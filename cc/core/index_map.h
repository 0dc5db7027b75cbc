// A linear map from an image to a result, as a product of axis maps.
//
// Both tensors are `planes` blocks of pixels, and a pixel is `channels` adjacent elements. Every
// plane and channel is treated alike: channels-first puts the channels into the planes, and
// channels-last into the pixel.
#pragma once

#include <vector>

#include "cc/core/axis_map.h"
#include "cc/core/shape.h"

namespace imgops {

struct IndexMap {
  int64_t planes = 1;
  int64_t channels = 1;
  std::vector<Axis> axes;  // outermost first; never empty

  // One axis map per axis of the tensor. Untouched axes merge into planes and channels.
  static IndexMap Separable(const std::vector<Axis>& tensor_axes);

  // A plane of the result is [taps..., positions...], or with `taps_last` the reverse.
  IndexMap(int64_t planes, std::vector<Axis> axes, int64_t channels, bool taps_last = false);

  int rank() const { return static_cast<int>(axes.size()); }
  int64_t image_pixels() const;
  int64_t out_pixels() const;
};

// Calls `visit(offset, tap)` for every reader of image pixel `pixel`, in the order in which all
// kernels add. `offset` is in pixels of the result and `tap` indexes the flattened kernel.
// Any rank works without a stack, at the price of finding each axis's readers once per reader.
template <class Map, class Index, class Visitor>
IMGOPS_INLINE void ForEachReader(const Map* axes, int rank, Index pixel, Visitor&& visit) {
  const auto readers_along = [&](int d) {
    return axes[d].ReadersOf(axes[d].in.Remainder(axes[d].image_stride.Quotient(pixel)));
  };
  Index total = 1;
  IMGOPS_NO_UNROLL
  for (int d = 0; d < rank; ++d) total *= readers_along(d).count;
  IMGOPS_NO_UNROLL
  for (Index reader = 0; reader < total; ++reader) {
    Index rest = reader, offset = 0, tap = 0, inner_taps = 1;
    IMGOPS_NO_UNROLL
    for (int d = rank - 1; d >= 0; --d) {
      const Readers<Index> readers = readers_along(d);
      const Index m = rest % readers.count;
      rest /= readers.count;
      offset += axes[d].Offset(readers, m);
      tap += axes[d].Tap(readers, m) * inner_taps;
      inner_taps *= axes[d].taps;
    }
    visit(offset, tap);
  }
}

}  // namespace imgops
