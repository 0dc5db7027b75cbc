#include "cc/cpu/plan/bands.h"

#include <algorithm>
#include <utility>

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

void Bands::Sort(const std::vector<PlacedCrop>& crops, bool all) {
  const auto band_of = [&](const PlacedCrop& crop, int64_t offset) {
    const int64_t slice =
        Clamp<int64_t>(crop.position.start[axis_] + offset, 0, map_.in[axis_] - 1);
    return crop.position.image * per_image_ + slice / thickness_;
  };
  int64_t end = map_.images * per_image_;
  if (!all) {
    first_ = std::exchange(end, 0);
    for (const PlacedCrop& crop : crops) {
      first_ = std::min(first_, band_of(crop, 0));
      end = std::max(end, band_of(crop, map_.size[axis_] - 1) + 1);
    }
  }
  ends_.assign(std::max<int64_t>(end - first_, 0), 0);
  for (const PlacedCrop& crop : crops) ++ends_[band_of(crop, 0) - first_];
  int64_t total = 0;
  for (int64_t& count : ends_) total += std::exchange(count, total);
  sorted_.resize(crops.size());
  for (const PlacedCrop& crop : crops) sorted_[ends_[band_of(crop, 0) - first_]++] = crop;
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
          sorted_.data() + (earliest > 0 ? ends_[earliest - 1] : 0),
          sorted_.data() + ends_[number]};
}

}  // namespace imgops::cpu
