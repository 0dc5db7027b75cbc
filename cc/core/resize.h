// The geometry of resize_nearest. An image has rank 3 (one image), 4 (a batch) or 5 (volumes).
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cc/core/index_map.h"

namespace imgops {

AxisRule ParseSampling(const std::string& name);

struct ResizeSpec {
  AxisRule rule = AxisRule::kScaleRound;
  bool channels_last = false;

  // `image` with its spatial sizes replaced. `size` is absent while shape inference cannot see it.
  Shape OutputShape(const Shape& image, const std::optional<Shape>& size) const;
  // The same for one scale, or one per spatial axis.
  Shape ScaledShape(const Shape& image, const std::vector<float>& scale) const;
  IndexMap Map(const Shape& image, const Shape& resized) const;
};

}  // namespace imgops
