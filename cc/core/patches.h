// The geometry of im2col and of its adjoint, fold.
#pragma once

#include <optional>

#include "cc/core/index_map.h"

namespace imgops {

struct PatchSpec {
  Shape kernel, strides, dilations;  // one value per spatial axis
  Shape pads;                        // before and after, per spatial axis
  bool same = false;                 // TensorFlow's SAME rule instead of `pads`
  bool channels_last = false;

  // [N, C, K, L], or [N, L, K, C] for channels-last.
  Shape ColumnsShape(const Shape& image) const;
  // The image that `columns` fold into. Their K and C axes may be merged into one.
  // `size` is absent while shape inference cannot see it.
  Shape ImageShape(const Shape& columns, const std::optional<Shape>& size) const;
  // For an image that ColumnsShape accepted.
  IndexMap Map(const Shape& image) const;

  // Checks the arguments, and the rank and size of `image`.
  void RequireImage(const Shape& image) const;
  // After that, the windows along a spatial axis, of which there must be one.
  Axis AlongAxis(size_t axis, int64_t size) const;
};

}  // namespace imgops
