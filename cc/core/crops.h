// The geometry of crops: boxes of one size, at whole-pixel positions that are data.
#pragma once

#include <optional>

#include "cc/core/scalar.h"
#include "cc/core/shape.h"

namespace imgops {

// Signals and images count as volumes whose first axes have size 1.
constexpr int kCropAxes = 3;

// Where a crop lies. No start is further out than it takes to leave the image.
struct Position {
  int64_t image;
  int64_t start[kCropAxes];
};

// Pixels from `low` up to `high` on each axis.
struct Box {
  int64_t low[kCropAxes], high[kCropAxes];

  IMGOPS_INLINE bool empty() const {
    return low[0] >= high[0] || low[1] >= high[1] || low[2] >= high[2];
  }
};

// The image is [images, planes, in..., channels], and the crops are [crops, planes, size...,
// channels], both in scalars.
struct CropMap {
  int64_t images, crops, planes, channels;
  // Each image has this many crops, or with 0 each corner begins with the number of its image.
  int64_t per_image;
  int rank;
  int64_t in[kCropAxes], size[kCropAxes];
  // A sum leaves out this much on each side of a crop, except a side at the image's edge.
  int64_t margin[kCropAxes];

  IMGOPS_INLINE int64_t image_pixels() const { return in[0] * in[1] * in[2]; }
  IMGOPS_INLINE int64_t crop_pixels() const { return size[0] * size[1] * size[2]; }

  // The pixels of the image that a crop counts for.
  IMGOPS_INLINE Box Covered(const Position& position) const {
    Box box;
    IMGOPS_UNROLL
    for (int d = 0; d < kCropAxes; ++d) {
      const int64_t start = position.start[d], end = start + size[d];
      box.low[d] = start > 0 ? start + margin[d] : 0;
      box.high[d] = end < in[d] ? end - margin[d] : in[d];
    }
    return box;
  }
};

// Places crops by the ops' `corners`.
struct AtCorners {
  const int64_t* corners;

  IMGOPS_INLINE Position operator()(const CropMap& map, int64_t crop) const {
    return In(map.per_image ? crop / map.per_image : 0, map, crop);
  }

  // For a caller that knows the image, unless the corner names it.
  IMGOPS_INLINE Position In(int64_t image, const CropMap& map, int64_t crop) const {
    const int64_t* const end = corners + (crop + 1) * (map.rank + (map.per_image == 0));
    if (map.per_image == 0) image = end[-map.rank - 1];
    const bool exists = 0 <= image && image < map.images;
    Position position{exists ? image : 0, {}};
    IMGOPS_UNROLL
    for (int d = 0; d < kCropAxes; ++d) {
      const int64_t start = d < kCropAxes - map.rank ? 0 : end[d - kCropAxes];
      position.start[d] = exists ? Clamp(start, -map.size[d], map.in[d]) : map.in[d];
    }
    return position;
  }
};

struct CropSpec {
  Shape size;
  // `corners` is [G, 1 + S], and each row names its image. Otherwise it is [N, S] or [N, G, S].
  bool indexed = false;
  bool channels_last = false;

  // This spec with the size of `crops`.
  CropSpec Of(const Shape& crops, const Shape& corners) const;
  Shape CropsShape(const Shape& image, const Shape& corners) const;
  // The image that gives `crops`. `image_size` begins with N if `indexed`, and is absent while
  // shape inference cannot see it.
  Shape ImageShape(const Shape& crops, const Shape& corners,
                   const std::optional<Shape>& image_size) const;
  // For shapes that CropsShape accepted. `margin` is empty for none.
  CropMap Map(const Shape& image, const Shape& corners, Element element,
              const Shape& margin = {}) const;
};

}  // namespace imgops
