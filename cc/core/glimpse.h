// The geometry of extract_glimpse: shapes on the host, and the sizes that the kernels work with.
#pragma once

#include <optional>
#include <string>

#include "cc/core/noise.h"
#include "cc/core/shape.h"

namespace imgops {

Noise ParseNoise(const std::string& name);

struct GlimpseAxis {
  int64_t in, size;
  // The result is differentiated this often by the offset along this axis. It is linear in the
  // offset between whole pixels, so these variants give gradients of every order.
  int derivative;
};

// The image is [images, planes, y.in, x.in, channels], and the result is
// [images, glimpses, planes, y.size, x.size, channels], both in scalars.
struct GlimpseMap {
  int64_t images, glimpses, planes, channels;
  GlimpseAxis y, x;
  bool centered, normalized, bilinear;
  Noise noise;

  IMGOPS_INLINE int64_t image_row() const { return x.in * channels; }
  IMGOPS_INLINE int64_t glimpse_row() const { return x.size * channels; }
};

struct GlimpseSpec {
  Shape size;
  Shape derivative = {0, 0};
  bool centered = true, normalized = true, bilinear = false;
  Noise noise = Noise::kZero;
  bool channels_last = true;

  // `offsets` is the shape [N, 2] or [N, G, 2].
  Shape OutputShape(const Shape& image, const Shape& offsets) const;
  // The image that gives glimpses of shape `glimpses`.
  // `image_size` is absent while shape inference cannot see it.
  Shape ImageShape(const Shape& glimpses, const Shape& offsets,
                   const std::optional<Shape>& image_size) const;
  // For shapes that OutputShape accepted.
  GlimpseMap Map(const Shape& image, const Shape& offsets, Element element) const;
};

}  // namespace imgops
