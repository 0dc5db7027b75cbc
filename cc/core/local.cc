#include "cc/core/local.h"

namespace imgops {
namespace {

Axis WindowsAlong(const LocalSpec& spec, size_t axis, int64_t size) {
  if (!spec.inside) return spec.windows.AlongAxis(axis, size);
  const int64_t taps = spec.windows.kernel[axis], dilation = spec.windows.dilations[axis];
  Require(spec.windows.strides[axis] == 1, "padding 'inside' needs strides of 1, got ",
          spec.windows.strides);
  Require(size >= taps * dilation,
          "padding 'inside' needs kernel size * dilation = ", taps * dilation,
          " pixels on spatial axis ", axis, ", got ", size);
  return Axis::Window(size, size, taps / 2 * dilation, taps, 1, dilation);
}

}  // namespace

Shape LocalSpec::ShapeOf(LocalTensor tensor, const Shape& image) const {
  windows.RequireImage(image);
  const size_t rank = windows.kernel.size(), first = windows.channels_last ? 1 : 2;
  Require(upsample.size() == rank, "upsample must have ", rank, " values, got ", upsample);
  RequireWithin("upsample", upsample, 1);
  RequireWithin("groups", {groups}, 1);
  Shape shape = image;
  int64_t& channels = windows.channels_last ? shape.back() : shape[1];
  Require(channels == kUnknown || channels % groups == 0, "the ", groups,
          " groups do not divide the channels of x, of shape ", image);
  if (tensor == LocalTensor::kWeights) {
    RequireSizeLimit("a pixel of weights", {groups, Product(windows.kernel)});
    channels = groups * Product(windows.kernel);
  }
  for (size_t i = 0; i < rank; ++i) {
    if (image[first + i] == kUnknown) continue;
    const int64_t count = WindowsAlong(*this, i, image[first + i]).out;
    RequireSizeLimit("an upsampled axis", {count, upsample[i]});
    shape[first + i] = count * upsample[i];
  }
  RequireSizeLimit("a tensor of weights or values", shape);
  return shape;
}

Shape LocalSpec::ImageShape(const Shape& values, const std::optional<Shape>& size) const {
  windows.RequireImage(values);
  const size_t rank = windows.kernel.size();
  if (size) {
    Require(size->size() == rank, "image_size must have ", rank, " values, got ", *size);
    RequireWithin("image_size", *size, 0, kMaxElements);
  }
  Shape image = values;
  for (size_t i = 0; i < rank; ++i) {
    image[i + (windows.channels_last ? 1 : 2)] = size ? (*size)[i] : kUnknown;
  }
  RequireShape("values", values, ShapeOf(LocalTensor::kValues, image));
  return image;
}

LocalMap LocalSpec::Map(const Shape& image) const {
  const bool last = windows.channels_last;
  const Axis one = Axis::Identity(1);
  LocalMap map{image[0],        groups,   (last ? image.back() : image[1]) / groups, last, inside,
               {one, one, one}, {1, 1, 1}};
  const int rank = windows.kernel.size();
  for (int i = 0, d = kLocalAxes - rank; i < rank; ++i, ++d) {
    map.windows[d] = WindowsAlong(*this, i, image[i + (last ? 1 : 2)]);
    map.upsample[d] = upsample[i];
  }
  for (Axis& axis : map.windows) axis.SetStrides(/*image=*/1, /*position=*/1, /*tap=*/0);
  return map;
}

}  // namespace imgops
