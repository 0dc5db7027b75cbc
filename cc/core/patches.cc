#include "cc/core/patches.h"

#include <algorithm>
#include <utility>

namespace imgops {
namespace {

void RequireValid(const PatchSpec& spec) {
  const size_t rank = spec.kernel.size();
  Require(1 <= rank && rank <= 3, "the kernel must have 1 to 3 sizes, got ", spec.kernel);
  Require(
      spec.strides.size() == rank && spec.dilations.size() == rank && spec.pads.size() == 2 * rank,
      "kernel ", spec.kernel, " does not match strides ", spec.strides, ", dilations ",
      spec.dilations, " and pads ", spec.pads);
  RequireWithin("kernel sizes", spec.kernel, 1);
  RequireWithin("strides", spec.strides, 1);
  RequireWithin("dilations", spec.dilations, 1);
  RequireWithin("pads", spec.pads, 0);
  RequireSizeLimit("a kernel", spec.kernel);
}

struct Windows {
  int64_t count, before;
};

Windows PlaceWindows(const PatchSpec& spec, size_t axis, int64_t size) {
  const int64_t stride = spec.strides[axis];
  const int64_t span = spec.dilations[axis] * (spec.kernel[axis] - 1) + 1;
  if (spec.same) {
    Require(size > 0, "spatial axis ", axis, " is empty, so it has no window");
    const int64_t count = CeilDiv(size, stride);
    return {count, std::max<int64_t>((count - 1) * stride + span - size, 0) / 2};
  }
  const int64_t padded = spec.pads[2 * axis] + size + spec.pads[2 * axis + 1];
  Require(span <= padded, "no window fits on spatial axis ", axis, ": the dilated kernel spans ",
          span, " and the padded size is ", padded);
  return {(padded - span) / stride + 1, spec.pads[2 * axis]};
}

}  // namespace

Axis PatchSpec::AlongAxis(size_t axis, int64_t size) const {
  const auto [count, before] = PlaceWindows(*this, axis, size);
  return Axis::Window(size, count, before, kernel[axis], strides[axis], dilations[axis]);
}

void PatchSpec::RequireImage(const Shape& image) const {
  RequireValid(*this);
  Require(image.size() == kernel.size() + 2, "x must have rank ", kernel.size() + 2, ", got shape ",
          image);
  RequireSizeLimit("the image", image);
}

Shape PatchSpec::ColumnsShape(const Shape& image) const {
  RequireImage(image);
  Shape counts;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t size = image[i + (channels_last ? 1 : 2)];
    counts.push_back(size == kUnknown ? kUnknown : PlaceWindows(*this, i, size).count);
  }
  RequireSizeLimit("a grid of windows", counts);
  const Shape shape = channels_last
                          ? Shape{image[0], Product(counts), Product(kernel), image.back()}
                          : Shape{image[0], image[1], Product(kernel), Product(counts)};
  RequireSizeLimit("a tensor of columns", shape);
  return shape;
}

Shape PatchSpec::ImageShape(const Shape& columns, const std::optional<Shape>& size) const {
  RequireValid(*this);
  Require(columns.size() == 3 || columns.size() == 4, "input must have rank 3 or 4, got shape ",
          columns);
  if (size) {
    Require(size->size() == kernel.size(), "output_size must have ", kernel.size(), " values, got ",
            *size);
    // Zero is for the gradient of windows that lie wholly in the padding of an empty image.
    RequireWithin("output_size", *size, 0, kMaxElements);
  }
  const int64_t taps = Product(kernel);
  int64_t channels = channels_last ? columns.back() : columns[1];
  if (columns.size() == 4) {
    Require(columns[2] == kUnknown || columns[2] == taps, "input of shape ", columns, " must have ",
            taps, " taps on axis 2, for kernel ", kernel);
  } else if (channels != kUnknown) {
    Require(channels % taps == 0, "the ", taps, " taps of kernel ", kernel, " do not divide the ",
            channels, " values per window of input ", columns);
    channels /= taps;
  }
  Shape image = size.value_or(Shape(kernel.size(), kUnknown));
  image.insert(channels_last ? image.end() : image.begin(), channels);
  image.insert(image.begin(), columns[0]);

  const int64_t expected = ColumnsShape(image)[channels_last ? 1 : 3];
  const int64_t found = channels_last ? columns[1] : columns.back();
  Require(expected == kUnknown || found == kUnknown || found == expected, "input of shape ",
          columns, " holds ", found, " windows, but kernel ", kernel, " with strides ", strides,
          " and dilations ", dilations, " fits ", expected, " into the padded image ", image);
  return image;
}

IndexMap PatchSpec::Map(const Shape& image) const {
  std::vector<Axis> axes;
  axes.reserve(kernel.size());
  for (size_t i = 0; i < kernel.size(); ++i) {
    axes.push_back(AlongAxis(i, image[i + (channels_last ? 1 : 2)]));
  }
  if (channels_last) return IndexMap(image[0], std::move(axes), image.back(), /*taps_last=*/true);
  return IndexMap(image[0] * image[1], std::move(axes), 1);
}

}  // namespace imgops
