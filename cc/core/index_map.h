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
  bool taps_last = false;

  // One axis map per axis of the tensor. Untouched axes merge into planes and channels.
  static IndexMap Separable(const std::vector<Axis>& tensor_axes);

  // A plane of the result is [taps..., positions...], or with `taps_last` the reverse.
  IndexMap(int64_t planes, std::vector<Axis> axes, int64_t channels, bool taps_last = false);

  // The same map with the widest pixels: neighbours that always move together become channels.
  // The taps may no longer be the kernel's.
  IndexMap Coarsened() const;
  // The same map with a long first axis that repeats itself cut into planes.
  IndexMap InPeriods() const;

  int rank() const { return static_cast<int>(axes.size()); }
  int64_t image_pixels() const;
  int64_t out_pixels() const;
};

}  // namespace imgops
