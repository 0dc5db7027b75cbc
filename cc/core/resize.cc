#include "cc/core/resize.h"

#include <cmath>

namespace imgops {
namespace {

struct SpatialAxes {
  size_t first, count;
};

SpatialAxes FindSpatialAxes(const Shape& image, bool channels_last) {
  Require(3 <= image.size() && image.size() <= 5, "input must have rank 3, 4 or 5, got shape ",
          image);
  RequireSizeLimit("input", image);
  const size_t count = image.size() == 5 ? 3 : 2;
  const size_t first = image.size() - count - channels_last;
  for (size_t i = first; i < first + count; ++i) {
    Require(image[i] != 0 && image[i] <= kMaxArgument,
            "the spatial sizes of input must be between 1 and ", kMaxArgument, ", got shape ",
            image);
  }
  return {first, count};
}

}  // namespace

AxisRule ParseSampling(const std::string& name) {
  constexpr AxisRule kRules[] = {AxisRule::kScaleDown, AxisRule::kScaleRound,
                                 AxisRule::kScaleCentre};
  return kRules[ParseChoice<int>("sampling", name, {"floor", "align_corners", "half_pixel"})];
}

Shape ResizeSpec::OutputShape(const Shape& image, const std::optional<Shape>& size) const {
  const auto [first, count] = FindSpatialAxes(image, channels_last);
  if (size) {
    Require(size->size() == count, "the output size must have ", count, " values, got ", *size);
    RequireWithin("the output size", *size, 1);
  }
  Shape shape = image;
  for (size_t i = 0; i < count; ++i) shape[first + i] = size ? (*size)[i] : kUnknown;
  RequireSizeLimit("the result", shape);
  return shape;
}

Shape ResizeSpec::ScaledShape(const Shape& image, const std::vector<float>& scale) const {
  const auto [first, count] = FindSpatialAxes(image, channels_last);
  Require(scale.size() == 1 || scale.size() == count, "scale must have 1 or ", count,
          " values, got ", scale.size());
  Shape shape = image;
  for (size_t i = 0; i < count; ++i) {
    const float factor = scale[scale.size() == 1 ? 0 : i];
    Require(factor > 0 && std::isfinite(factor), "scale must be positive and finite, got ", factor);
    int64_t& size = shape[first + i];
    if (size == kUnknown) continue;
    const float scaled = static_cast<float>(size) * factor;
    Require(1 <= scaled && scaled < 0x1p31f, "scale ", factor, " takes size ", size, " to ", scaled,
            ", which is not between 1 and ", kMaxArgument);
    size = static_cast<int64_t>(scaled);
  }
  RequireSizeLimit("the result", shape);
  return shape;
}

IndexMap ResizeSpec::Map(const Shape& image, const Shape& resized) const {
  const auto [first, count] = FindSpatialAxes(image, channels_last);
  std::vector<Axis> axes;
  axes.reserve(image.size());
  for (size_t i = 0; i < image.size(); ++i) {
    const bool spatial = first <= i && i < first + count;
    axes.push_back(spatial ? Axis::Scale(image[i], resized[i], rule) : Axis::Identity(image[i]));
  }
  return IndexMap::Separable(axes);
}

}  // namespace imgops
