#include "cc/core/crops.h"

namespace imgops {

CropSpec CropSpec::Of(const Shape& crops, const Shape& corners) const {
  Require(corners.size() >= 2 && crops.size() > corners.size(), "crops of shape ", crops,
          " do not go with corners of shape ", corners);
  const auto first = crops.begin() + corners.size() - channels_last;
  return {Shape(first, crops.end() - channels_last), indexed, channels_last};
}

Shape CropSpec::CropsShape(const Shape& image, const Shape& corners) const {
  const int64_t rank = size.size();
  Require(1 <= rank && rank <= kCropAxes, "size must have 1 to 3 values, got ", size);
  for (int64_t side : size) {
    if (side != kUnknown) RequireWithin("size", {side}, 1);
  }
  Require(image.size() == size.size() + 2, "x must have rank ", rank + 2, ", got shape ", image);
  RequireSizeLimit("x", image);
  Require(corners.size() == 2 || (corners.size() == 3 && !indexed),
          "corners has a wrong rank: its shape is ", corners);
  Shape shape(corners.begin(), corners.end() - 1);
  if (!indexed && image[0] != kUnknown) shape[0] = image[0];
  Shape expected_corners = shape;
  expected_corners.push_back(rank + indexed);
  RequireShape("corners", corners, expected_corners);

  if (!channels_last) shape.push_back(image[1]);
  shape.insert(shape.end(), size.begin(), size.end());
  if (channels_last) shape.push_back(image.back());
  RequireSizeLimit("the result", shape);
  return shape;
}

Shape CropSpec::ImageShape(const Shape& crops, const Shape& corners,
                           const std::optional<Shape>& image_size) const {
  const CropSpec spec = Of(crops, corners);
  const size_t count = spec.size.size() + indexed;
  if (image_size) {
    Require(image_size->size() == count, "image_size must have ", count, " values, got ",
            *image_size);
    RequireWithin("image_size", *image_size, 0, kMaxElements);
  }
  Shape image = image_size.value_or(Shape(count, kUnknown));
  if (!indexed) image.insert(image.begin(), crops[0]);
  image.insert(channels_last ? image.end() : image.begin() + 1,
               channels_last ? crops.back() : crops[corners.size() - 1]);
  RequireShape("the crops", crops, spec.CropsShape(image, corners));
  return image;
}

CropMap CropSpec::Map(const Shape& image, const Shape& corners, Element element,
                      const Shape& margin) const {
  const int rank = size.size();
  RequireWithin("size", size, 1);
  Require(margin.empty() || margin.size() == size.size(), "margin must have ", rank,
          " values, got ", margin);
  RequireWithin("margin", margin, 0);
  CropMap map{image[0],
              Product(corners, 0, corners.size() - 1),
              channels_last ? 1 : image[1],
              (channels_last ? image.back() : 1) * element.parts,
              indexed ? 0 : Product(corners, 1, corners.size() - 1),
              rank,
              {1, 1, 1},
              {1, 1, 1},
              {}};
  for (int i = 0, d = kCropAxes - rank; i < rank; ++i, ++d) {
    map.in[d] = image[i + (channels_last ? 1 : 2)];
    map.size[d] = size[i];
    map.margin[d] = margin.empty() ? 0 : margin[i];
  }
  return map;
}

}  // namespace imgops
