#include "cc/core/glimpse.h"

namespace imgops {

Noise ParseNoise(const std::string& name) {
  return ParseChoice<Noise>("noise", name, {"zero", "uniform", "gaussian"});
}

Shape GlimpseSpec::OutputShape(const Shape& image, const Shape& offsets) const {
  Require(size.size() == 2, "size must have 2 values, got ", size);
  RequireWithin("size", size, 1);
  Require(derivative.size() == 2, "derivative must have 2 values, got ", derivative);
  RequireWithin("derivative", derivative, 0, bilinear ? 1024 : 0);
  Require(image.size() == 4, "x must have rank 4, got shape ", image);
  RequireSizeLimit("x", image);
  Require(offsets.size() == 2 || offsets.size() == 3,
          "offsets must have shape [N, 2] or [N, G, 2], got ", offsets);
  Shape shape(offsets.begin(), offsets.end() - 1);
  if (image[0] != kUnknown) shape[0] = image[0];
  Shape expected_offsets = shape;
  expected_offsets.push_back(2);
  RequireShape("offsets", offsets, expected_offsets);

  if (!channels_last) shape.push_back(image[1]);
  shape.insert(shape.end(), size.begin(), size.end());
  if (channels_last) shape.push_back(image[3]);
  RequireSizeLimit("the result", shape);
  return shape;
}

Shape GlimpseSpec::ImageShape(const Shape& glimpses, const Shape& offsets,
                              const std::optional<Shape>& image_size) const {
  Require(glimpses.size() >= 4, "the gradient must have rank 4 or 5, got shape ", glimpses);
  if (image_size) {
    Require(image_size->size() == 2, "image_size must have 2 values, got ", *image_size);
    RequireWithin("image_size", *image_size, 0, kMaxElements);
  }
  const Shape sides = image_size.value_or(Shape(2, kUnknown));
  const Shape image = channels_last ? Shape{glimpses[0], sides[0], sides[1], glimpses.back()}
                                    : Shape{glimpses[0], glimpses.end()[-3], sides[0], sides[1]};
  RequireShape("the gradient", glimpses, OutputShape(image, offsets));
  return image;
}

GlimpseMap GlimpseSpec::Map(const Shape& image, const Shape& offsets, Element element) const {
  Require(element.is_float() || noise == Noise::kZero, "integer and bool images need zero noise");
  Require(element.is_float() || !bilinear, "bilinear interpolation needs a floating-point image");
  const int first_side = channels_last ? 1 : 2;
  return {image[0],
          offsets.size() == 3 ? offsets[1] : 1,
          channels_last ? 1 : image[1],
          (channels_last ? image[3] : 1) * element.parts,
          {image[first_side], size[0], static_cast<int>(derivative[0])},
          {image[first_side + 1], size[1], static_cast<int>(derivative[1])},
          centered,
          normalized,
          bilinear,
          noise};
}

}  // namespace imgops
