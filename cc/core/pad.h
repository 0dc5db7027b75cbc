// The geometry of pad_v3.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cc/core/index_map.h"

namespace imgops {

enum class PadMode { kConstant, kEdge, kReflect, kSymmetric, kCircular };
PadMode ParsePadMode(const std::string& name);
Axis PaddedAxis(int64_t size, PadMode mode, int64_t before, int64_t after);

struct PadSpec {
  std::vector<PadMode> modes;  // one for all pairs, or one per pair
  bool contiguous = true;
  bool strict = true;
  bool channels_last = false;

  // `paddings` holds pairs, last axis first; it is absent while shape inference cannot see it.
  Shape OutputShape(const Shape& image, const std::optional<Shape>& paddings) const;
  // The shape of the image that pads to `padded`.
  Shape ImageShape(const Shape& padded, const std::optional<Shape>& paddings) const;
  // For arguments that OutputShape accepted.
  IndexMap Map(const Shape& image, const Shape& paddings) const;
};

}  // namespace imgops
