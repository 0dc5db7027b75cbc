// The ops of sampling.
#include "cc/core/operations.h"

namespace imgops {
namespace {

// Within one image, these count in 32 bits.
constexpr int64_t kMostSide = 1 << 26, kMostPerImage = 1 << 30;

}  // namespace

void ReadSpec(const Attributes& a, SampleSpec* spec) {
  spec->taps = 1 << ParseChoice<int>("interpolation", a.Word("interpolation"),
                                     {"nearest", "bilinear", "bicubic"});
  for (const std::string& mode : a.Words("modes")) spec->modes.push_back(ParsePadMode(mode));
  spec->coordinates = ParseChoice<Coordinates>("coordinates", a.Word("coordinates"),
                                               {"pixels", "flow", "grid", "aligned_grid"});
  spec->weighted = a.Flag("weighted");
}

SampleAxis::SampleAxis(int64_t size, int taps, PadMode mode, Coordinates coordinates)
    : mode(mode), coordinates(coordinates), size(size), taps(taps) {
  before = mode == PadMode::kConstant ? taps : mode == PadMode::kEdge ? taps - 1 : 0;
  cells = mode == PadMode::kReflect     ? Max<int64_t>(2 * size - 2, 1)
          : mode == PadMode::kSymmetric ? 2 * size
                                        : size + before + (mode == PadMode::kConstant);
  Axis axis = PaddedAxis(size, mode, before, cells + taps - 1 - before - size);
  axis.SetStrides(/*image=*/1, /*position=*/1, /*tap=*/0);
  padded = axis.As<int32_t>();
}

Shape SampleSpec::ResultShape(const Shape& image, const Shape& points, const Shape& weights) const {
  const size_t rank = modes.size(), tail = weighted ? 3 : 1;
  Require(1 <= rank && rank <= kSampleAxes && image.size() == rank + 2,
          "x must have a batch, channels, and ",
          "a spatial axis for each of its 1 to 3 modes, got shape ", image);
  RequireSizeLimit("x", image), RequireSizeLimit("points", points);
  for (size_t i = 1; i <= rank; ++i) {
    Require(image[i] != 0 && image[i] <= kMostSide,
            "each spatial axis of x must have 1 to 2^26 pixels, got shape ", image);
  }
  Require(points.size() > tail &&
              (coordinates != Coordinates::kFlow || (!weighted && points.size() == rank + 2)),
          "points has the wrong rank: shape ", points);
  RequireShape("the batch and the last axis of points", {points[0], points.back()},
               {image[0], int64_t(rank)});
  Shape result(points.begin(), points.end() - tail);
  if (weighted) {
    RequireShape("weights", weights, Shape(points.begin(), points.end() - 1));
    const int64_t groups = points[result.size()];
    Require(groups == kUnknown || (groups > 0 && Max<int64_t>(image.back(), 0) % groups == 0),
            "the ", groups, " groups do not divide the channels of x, of shape ", image);
  }
  result.push_back(image.back());
  RequireSizeLimit("the result", result);
  return result;
}

Shape SampleSpec::ImageShape(const Shape& result, const std::optional<Shape>& size) const {
  Require(result.size() >= 2, "the gradient must have a batch and channels, got shape ", result);
  Shape image = size.value_or(Shape(modes.size(), kUnknown));
  if (size) RequireWithin("image_size", image, 1);
  image.insert(image.begin(), result[0]), image.push_back(result.back());
  return image;
}

namespace {

// All three ops have the points and the weights as inputs 1 and 2.
SampleCall CallOf(const SampleSpec& spec, const Invocation& op, SamplePass pass, const Shape& image,
                  Shape* result) {
  const Shape points = op.shape(1);
  *result = spec.ResultShape(image, points, op.shape(2));
  SampleCall call{};
  call.pass = pass, call.rank = spec.modes.size(), call.element = op.element();
  call.images = image[0], call.queries = Product(*result, 1, result->size() - 1);
  call.groups = spec.weighted ? points[points.size() - 3] : 1;
  call.count = spec.weighted ? points[points.size() - 2] : 1;
  call.depth = image.back() / call.groups;
  double cells = call.groups;
  for (int d = 0, own = call.rank - kSampleAxes; d < kSampleAxes; ++d, ++own) {
    call.axes[d] = own < 0
                       ? SampleAxis(1, 1, PadMode::kEdge, Coordinates::kPixels)
                       : SampleAxis(image[1 + own], spec.taps, spec.modes[own], spec.coordinates);
    call.flow_sides[d] = own >= 0 && spec.coordinates == Coordinates::kFlow ? points[1 + own] : 1;
    cells *= call.axes[d].cells;
  }
  Require(cells <= kMostPerImage && call.items() * Max<int64_t>(call.count, 1) <= kMostPerImage,
          "one image, with its padding and times its groups, and its points may each number 2^30 "
          "at most");
  Require(call.depth <= kMostSide, "a group may have 2^26 channels at most");
  Require((spec.taps == 1 && !spec.weighted && pass == SamplePass::kResult) ||
              (call.element.is_float() && call.element.parts == 1),
          "interpolation, weights and gradients need real floats");
  call.has_doubles = op.element(1).scalar == Scalar::kDouble;
  call.points = op.Data(1, {call.has_doubles ? Scalar::kDouble : Scalar::kFloat});
  op.SharesBatch(1);
  if (spec.weighted) op.SharesBatch(2), call.weights = op.Data(2);
  return call;
}

void Sample(const SampleSpec& spec, const Invocation& op) {
  Shape result;
  SampleCall call = CallOf(spec, op, SamplePass::kResult, op.shape(0), &result);
  call.image = op.Data(0), call.fill = op.FillValue(3);
  if ((call.output = op.Output(result))) op.kernels().Sample(call);
}

void SampleGrad(const SampleSpec& spec, const Invocation& op) {
  const Shape image = spec.ImageShape(op.shape(0), op.Sizes("image_size", 3));
  Shape result;
  SampleCall call = CallOf(spec, op, SamplePass::kByImage, image, &result);
  RequireShape("the gradient", op.shape(0), result);
  call.dy = op.Data(0);
  if ((call.output = op.Output(image))) op.kernels().Sample(call);
}

void SamplePointsGrad(const SampleSpec& spec, const Invocation& op) {
  Shape result;
  SampleCall call = CallOf(spec, op, SamplePass::kByPoints, op.shape(0), &result);
  RequireShape("the gradient", op.shape(4), result);
  op.SharesBatch(4);
  call.image = op.Data(0), call.fill = op.FillValue(3), call.dy = op.Data(4);
  call.output = op.Output(op.shape(1), op.element(1));
  call.dweights = op.Output(spec.weighted ? op.shape(2) : Shape{0});
  if (call.output) op.kernels().Sample(call);
}

}  // namespace

std::vector<OperationKind> SampleOperations() {
  return {
      {IMGOPS_KIND(Sample, SampleSpec), {}, {"x", "points", "weights", "constant", "y"}},
      {IMGOPS_KIND(SampleGrad, SampleSpec), {"image_size"}, {"dy", "points", "weights", "dx"}},
      {IMGOPS_KIND(SamplePointsGrad, SampleSpec),
       {},
       {"x", "points", "weights", "constant", "dy", "dpoints", "dweights"}},
  };
}

}  // namespace imgops
