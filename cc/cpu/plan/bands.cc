#include "cc/cpu/plan/bands.h"

#include <algorithm>

namespace imgops::cpu {
namespace {

// Leaves room in the L2 cache for the crops and their weights.
constexpr int64_t kBandBytes = 64 << 10;

}  // namespace

Bands::Bands(const CropMap& map, int scalar_bytes) : map_(map) {
  while (axis_ < kCropAxes - 1 && map.in[axis_] == 1) ++axis_;
  slice_pixels_ = map.image_pixels() / map.in[axis_];
  thickness_ =
      Clamp<int64_t>(kBandBytes / (slice_pixels_ * map.channels * scalar_bytes), 1, map.in[axis_]);
  per_image_ = CeilDiv(map.in[axis_], thickness_);
}

Band Bands::operator[](int64_t number) const {
  const int64_t image = (first_ + number) / per_image_, own = first_ + number - image * per_image_;
  Box box{{}, {map_.in[0], map_.in[1], map_.in[2]}};
  const int64_t low = box.low[axis_] = own * thickness_;
  const int64_t high = box.high[axis_] = std::min(low + thickness_, map_.in[axis_]);
  const int64_t earliest = number - std::min(own, CeilDiv(map_.size[axis_] - 1, thickness_));
  return {image,
          box,
          low * slice_pixels_,
          (high - low) * slice_pixels_,
          sorted_.get() + (earliest > 0 ? ends_[earliest - 1] : 0),
          sorted_.get() + ends_[number]};
}

}  // namespace imgops::cpu
