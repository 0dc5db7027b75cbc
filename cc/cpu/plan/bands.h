// Cuts images into bands, and sorts crops by the band in which they begin.
//
// A sum of crops then goes band by band, each in the cache and with only the crops that reach it.
// The order of the crops depends on nothing but the arguments, so neither do the sums.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "cc/core/crops.h"

namespace imgops::cpu {

struct PlacedCrop {
  int64_t crop;
  Position position;
};

// Whole slices of one image, so adjacent in memory.
struct Band {
  int64_t image;
  Box box;
  int64_t first_pixel, pixels;
  const PlacedCrop *first, *last;  // all that may reach into it

  const PlacedCrop* begin() const { return first; }
  const PlacedCrop* end() const { return last; }
};

class Bands {
 public:
  // `all` includes the bands before the first crop and after the last.
  template <class Placer>
  Bands(const CropMap& map, const Placer& place, int scalar_bytes, bool all)
      : Bands(map, scalar_bytes) {
    // Placing a crop again is cheaper than keeping a second list.
    const auto for_each_inside = [&](const auto& visit) {
      for (int64_t crop = 0; crop < map.crops; ++crop) {
        const Position position = place(map, crop);
        if (!map.Covered(position).empty()) visit(PlacedCrop{crop, position});
      }
    };
    int64_t end = map.images * per_image_;
    if (!all) {
      first_ = std::exchange(end, 0);
      for_each_inside([&](const PlacedCrop& crop) {
        first_ = Min(first_, BandOf(crop, 0));
        end = Max(end, BandOf(crop, map.size[axis_] - 1) + 1);
      });
    }
    ends_.assign(Max<int64_t>(end - first_, 0), 0);
    for_each_inside([&](const PlacedCrop& crop) { ++ends_[BandOf(crop, 0) - first_]; });
    int64_t total = 0;
    for (int64_t& count : ends_) total += std::exchange(count, total);
    sorted_.reset(new PlacedCrop[total]);
    for_each_inside(
        [&](const PlacedCrop& crop) { sorted_[ends_[BandOf(crop, 0) - first_]++] = crop; });
  }

  int64_t count() const { return ends_.size(); }
  int64_t most_pixels() const { return thickness_ * slice_pixels_; }
  Band operator[](int64_t number) const;

 private:
  Bands(const CropMap& map, int scalar_bytes);

  // Of the slice that lies `offset` into the crop.
  int64_t BandOf(const PlacedCrop& crop, int64_t offset) const {
    if (per_image_ == 1) return crop.position.image;
    const int64_t slice =
        Clamp<int64_t>(crop.position.start[axis_] + offset, 0, map_.in[axis_] - 1);
    return crop.position.image * per_image_ + slice / thickness_;
  }

  const CropMap& map_;
  int axis_ = 0;
  int64_t slice_pixels_, thickness_, per_image_, first_ = 0;
  std::unique_ptr<PlacedCrop[]> sorted_;
  std::vector<int64_t> ends_;  // for each band, of the crops that begin in it
};

}  // namespace imgops::cpu
