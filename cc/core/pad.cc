#include "cc/core/pad.h"

#include <algorithm>

namespace imgops {
namespace {

struct AxisPadding {
  int axis;
  int64_t before, after;
  PadMode mode;
};

void RequireOriginalLimits(const PadSpec& spec, int rank, int pairs) {
  for (PadMode mode : spec.modes) {
    if (mode == PadMode::kConstant) continue;
    const bool mirror = mode == PadMode::kReflect || mode == PadMode::kSymmetric;
    const int max_rank = mirror ? 4 : 5;
    Require(3 <= rank && rank <= max_rank, "this mode needs x of rank 3 to ", max_rank,
            ", got rank ", rank, "; strict=False lifts the limit");
    Require(pairs == rank - 2 || (mode == PadMode::kEdge && rank == 5 && pairs < 3),
            "this mode needs ", rank - 2, " pairs of paddings at rank ", rank, ", got ", pairs,
            "; strict=False lifts the limit");
  }
}

std::vector<AxisPadding> SplitByAxis(const PadSpec& spec, int rank, const Shape& paddings) {
  Require(rank <= kMaxRank, "x must have rank ", kMaxRank, " or less, got rank ", rank);
  Require(paddings.size() % 2 == 0, "paddings must hold pairs, got ", paddings.size(), " values");
  const size_t pairs = paddings.size() / 2;
  const size_t axes = spec.channels_last ? std::max(rank - 2, 0) : rank;
  Require(pairs <= axes, "paddings has ", pairs, " pairs, but x has ", axes, " axes to pad");
  Require(spec.modes.size() == 1 || spec.modes.size() == pairs, "got ", spec.modes.size(),
          " modes for ", pairs, " pairs of paddings");
  RequireWithin("paddings", paddings, -kMaxArgument);
  if (spec.strict) RequireOriginalLimits(spec, rank, pairs);

  std::vector<AxisPadding> result;
  for (size_t i = 0; i < pairs; ++i) {
    result.push_back({static_cast<int>(rank - 1 - spec.channels_last - i),
                      paddings[spec.contiguous ? 2 * i : i],
                      paddings[spec.contiguous ? 2 * i + 1 : pairs + i],
                      spec.modes[spec.modes.size() == 1 ? 0 : i]});
  }
  return result;
}

int64_t PaddedSize(int64_t size, const AxisPadding& padding, bool strict) {
  const auto [axis, before, after, mode] = padding;
  if (size == kUnknown || (before == 0 && after == 0)) return size;
  const auto require = [&](bool condition, const char* problem) {
    Require(condition, "paddings (", padding.before, ", ", padding.after, ") on axis ",
            padding.axis, " of size ", size, " ", problem);
  };
  require(std::min(before, after) >= -size, "crop more than the axis holds");
  require(before + size + after >= 0, "crop more than the axis holds");
  if (before + size + after == 0) {
    require(!strict, "leave an empty result; strict=False lifts the limit");
    return 0;
  }
  const int64_t cropped = std::min<int64_t>(before, 0) + size + std::min<int64_t>(after, 0);
  require(mode == PadMode::kConstant || (mode == PadMode::kCircular ? cropped : size) > 0,
          "leave nothing to copy from");
  const bool mirror = mode == PadMode::kReflect || mode == PadMode::kSymmetric;
  require(!strict || !mirror || std::max(before, after) <= size,
          "mirror more than the axis holds; strict=False lifts the limit");
  return before + size + after;
}

Shape ForgetPaddableAxes(Shape shape, bool channels_last) {
  for (size_t i = channels_last; i + channels_last < shape.size(); ++i) shape[i] = kUnknown;
  return shape;
}

}  // namespace

Axis PaddedAxis(int64_t size, PadMode mode, int64_t before, int64_t after) {
  switch (mode) {
    case PadMode::kConstant:
      return Axis::Window(size, before + size + after, before);
    case PadMode::kEdge:
      return Axis::Edge(size, before, after);
    case PadMode::kCircular:
      return Axis::Circular(size, before, after);
    default:
      return Axis::Mirror(size, before, after, mode == PadMode::kSymmetric);
  }
}

PadMode ParsePadMode(const std::string& name) {
  return ParseChoice<PadMode>("mode", name,
                              {"constant", "edge", "reflect", "symmetric", "circular"});
}

Shape PadSpec::OutputShape(const Shape& image, const std::optional<Shape>& paddings) const {
  if (!paddings) return ForgetPaddableAxes(image, channels_last);
  RequireSizeLimit("x", image);
  Shape shape = image;
  for (const AxisPadding& padding : SplitByAxis(*this, image.size(), *paddings)) {
    shape[padding.axis] = PaddedSize(image[padding.axis], padding, strict);
  }
  RequireSizeLimit("the result", shape);
  return shape;
}

Shape PadSpec::ImageShape(const Shape& padded, const std::optional<Shape>& paddings) const {
  if (!paddings) return ForgetPaddableAxes(padded, channels_last);
  RequireSizeLimit("the gradient", padded);
  Shape image = padded;
  for (const AxisPadding& padding : SplitByAxis(*this, padded.size(), *paddings)) {
    int64_t& size = image[padding.axis];
    if (size == kUnknown) continue;
    size -= padding.before + padding.after;
    Require(size >= 0, "the gradient's shape ", padded, " is smaller than paddings ", *paddings);
  }
  OutputShape(image, paddings);
  return image;
}

IndexMap PadSpec::Map(const Shape& image, const Shape& paddings) const {
  std::vector<Axis> axes;
  axes.reserve(image.size());
  for (int64_t size : image) axes.push_back(Axis::Identity(size));
  for (const AxisPadding& padding : SplitByAxis(*this, image.size(), paddings)) {
    // Only the gradient of an empty result gets here. No pixel has a reader.
    if (padding.before + image[padding.axis] + padding.after == 0) {
      return IndexMap::Separable({Axis::Window(Product(image), 1, 1)});
    }
    axes[padding.axis] =
        PaddedAxis(image[padding.axis], padding.mode, padding.before, padding.after);
  }
  return IndexMap::Separable(axes);
}

}  // namespace imgops
