// Cuts images into bands, and sorts crops by the band in which they begin.
//
// A sum of crops then goes band by band, each in the cache and with only the crops that reach it.
// The order of the crops depends on nothing but the arguments, so neither do the sums.
#pragma once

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
    std::vector<PlacedCrop> inside;
    inside.reserve(map.crops);
    for (int64_t crop = 0; crop < map.crops; ++crop) {
      const Position position = place(map, crop);
      if (!map.Covered(position).empty()) inside.push_back({crop, position});
    }
    Sort(inside, all);
  }

  int64_t count() const { return ends_.size(); }
  int64_t most_pixels() const { return thickness_ * slice_pixels_; }
  Band operator[](int64_t number) const;

 private:
  Bands(const CropMap& map, int scalar_bytes);
  void Sort(const std::vector<PlacedCrop>& crops, bool all);

  const CropMap& map_;
  int axis_ = 0;
  int64_t slice_pixels_, thickness_, per_image_, first_ = 0;
  std::vector<PlacedCrop> sorted_;
  std::vector<int64_t> ends_;  // for each band, of the crops that begin in it
};

}  // namespace imgops::cpu
