#include "cc/core/operations.h"

#include <algorithm>

namespace imgops {

void ReadSpec(const Attributes& a, PadSpec* spec) {
  for (const std::string& mode : a.Words("modes")) {
    spec->modes.push_back(ParsePadMode(mode));
  }
  spec->contiguous = a.Flag("contiguous");
  spec->strict = a.Flag("strict");
  spec->channels_last = a.Flag("channels_last");
}

void ReadSpec(const Attributes& a, ResizeSpec* spec) {
  *spec = {ParseSampling(a.Word("sampling")), a.Flag("channels_last")};
}

void ReadSpec(const Attributes& a, PatchSpec* spec) {
  *spec = {a.Integers("ksizes"), a.Integers("strides"), a.Integers("dilations"),
           a.Integers("pads"),   a.Flag("same"),        a.Flag("channels_last")};
}

void ReadSpec(const Attributes& a, GlimpseSpec* spec) {
  *spec = {a.Integers("size"),     a.Integers("derivative"), a.Flag("centered"),
           a.Flag("normalized"),   a.Flag("bilinear"),       ParseNoise(a.Word("noise")),
           a.Flag("channels_last")};
}

void ReadSpec(const Attributes& a, CropSpec* spec) {
  *spec = {{}, a.Flag("indexed"), a.Flag("channels_last")};
}

namespace {

// Null for zero.
const void* FillValue(const Invocation& op, int index) {
  const Shape shape = op.shape(index);
  Require(shape.size() <= 1 && Product(shape) <= 1,
          "constant_value must be a scalar or have shape [1], got shape ", shape);
  return Product(shape) ? op.Data(index) : nullptr;
}

void Pad(const PadSpec& spec, const Invocation& op) {
  const Shape image = op.shape(0), paddings = op.Sizes("paddings", 1);
  const void* const fill = FillValue(op, 2);
  if (paddings.size() == 2 * image.size()) op.MixesFirstAxis();
  const Shape padded = spec.OutputShape(image, paddings);
  // map_tiles pads by amounts that are known only at run time, and are often all 0.
  const bool unchanged = std::all_of(paddings.begin(), paddings.end(), std::logical_not<>());
  void* const y = unchanged ? op.OutputOverInput(true) : op.Output(padded);
  if (y != nullptr && y != op.Data(0)) {
    op.kernels().Gather(spec.Map(image, paddings), op.element(), op.Data(0), fill, y);
  }
}

void PadGrad(const PadSpec& spec, const Invocation& op) {
  const Shape paddings = op.Sizes("paddings", 1), image = spec.ImageShape(op.shape(0), paddings);
  if (paddings.size() == 2 * image.size()) op.MixesFirstAxis();
  if (void* dx = op.Output(image)) {
    op.kernels().Sum(spec.Map(image, paddings), op.element(), op.Data(0), dx);
  }
}

void ResizeNearest(const ResizeSpec& spec, const Invocation& op) {
  const Shape image = op.shape(0), size = op.Sizes("size", 1);
  const std::vector<float> scale = op.Factors("scale", 2);
  const Shape resized = size.empty() && !scale.empty() ? spec.ScaledShape(image, scale)
                                                       : spec.OutputShape(image, size);
  if (image.size() == 3 && spec.channels_last) op.MixesFirstAxis();
  if (void* y = op.Output(resized)) {
    op.kernels().Gather(spec.Map(image, resized), op.element(), op.Data(0), nullptr, y);
  }
}

void ResizeNearestGrad(const ResizeSpec& spec, const Invocation& op) {
  const Shape resized = op.shape(0), image = spec.OutputShape(resized, op.Sizes("size", 1));
  if (image.size() == 3 && spec.channels_last) op.MixesFirstAxis();
  if (void* dx = op.Output(image)) {
    op.kernels().Sum(spec.Map(image, resized), op.element(), op.Data(0), dx);
  }
}

void Im2Col(const PatchSpec& spec, const Invocation& op) {
  const Shape image = op.shape(0);
  if (void* columns = op.Output(spec.ColumnsShape(image))) {
    op.kernels().Gather(spec.Map(image), op.element(), op.Data(0), nullptr, columns);
  }
}

struct FoldSpec : PatchSpec {
  bool weighted = false, mean = false, allow_empty = false;
};

void ReadSpec(const Attributes& a, FoldSpec* spec) {
  imgops::ReadSpec(a, static_cast<PatchSpec*>(spec));
  spec->weighted = a.Flag("weighted");
  spec->mean = a.Flag("mean");
  spec->allow_empty = a.Flag("allow_empty");
}

void Fold(const FoldSpec& spec, const Invocation& op) {
  const Shape size = op.Sizes("output_size", 1);
  if (!spec.allow_empty) RequireWithin("output_size", size, 1);
  const Shape image = spec.ImageShape(op.shape(0), size);
  const bool blends = spec.weighted || spec.mean;
  Require(!blends || op.element().is_float(), "a mean or weights need a floating-point input");
  if (spec.weighted) {
    RequireShape("weights", op.shape(2), spec.kernel);
    Require(op.element(2) == op.element().real(),
            "weights must be float64 for an input of double precision, and else float32");
  }
  void* y = op.Output(image);
  if (y == nullptr) return;
  if (!blends) return op.kernels().Sum(spec.Map(image), op.element(), op.Data(0), y);
  op.kernels().Blend(spec.Map(image), op.element(), op.Data(0),
                     {spec.weighted ? op.Data(2, op.element().real()) : nullptr, spec.mean}, y);
}

const int64_t* Seed(const GlimpseSpec& spec, const Invocation& op) {
  if (spec.noise == Noise::kZero) return nullptr;
  RequireShape("seed", op.shape(2), {2});
  return op.Int64s(2);
}

void Glimpse(const GlimpseSpec& spec, const Invocation& op) {
  const Shape image = op.shape(0), offsets = op.shape(1);
  const Shape glimpses = spec.OutputShape(image, offsets);
  const GlimpseMap map = spec.Map(image, offsets, op.element());
  const int64_t* seed = Seed(spec, op);
  if (void* y = op.Output(glimpses)) {
    op.kernels().Glimpse(map, op.element().scalar, op.Data(0), op.Floats(1), seed, y);
  }
}

void GlimpseGrad(const GlimpseSpec& spec, const Invocation& op) {
  Require(op.element().is_float(), "the gradient must hold floating-point numbers");
  const Shape offsets = op.shape(1);
  const Shape image = spec.ImageShape(op.shape(0), offsets, op.Sizes("image_size", 2));
  if (void* dx = op.Output(image)) {
    op.kernels().GlimpseGrad(spec.Map(image, offsets, op.element()), op.element().scalar,
                             op.Data(0), op.Floats(1), dx);
  }
}

void GlimpseOffsetsGrad(const GlimpseSpec& spec, const Invocation& op) {
  Require(spec.bilinear && op.element().is_float(),
          "only bilinear glimpses have a gradient for their offsets");
  const Shape image = op.shape(0), offsets = op.shape(1);
  RequireShape("the gradient", op.shape(3), spec.OutputShape(image, offsets));
  const int64_t* seed = Seed(spec, op);
  if (void* d_offsets = op.Output(offsets, {Scalar::kFloat})) {
    op.kernels().GlimpseOffsetsGrad(spec.Map(image, offsets, op.element()), op.element().scalar,
                                    op.Data(0), op.Floats(1), seed, op.Data(3),
                                    static_cast<float*>(d_offsets));
  }
}

void Crops(const CropSpec& options, const Invocation& op) {
  const CropSpec spec{op.Sizes("size", 2), options.indexed, options.channels_last};
  RequireWithin("size", spec.size, 1);
  const Shape image = op.shape(0), corners = op.shape(1);
  const void* const fill = FillValue(op, 3);
  if (spec.indexed) op.MixesFirstAxis();
  if (void* y = op.Output(spec.CropsShape(image, corners))) {
    op.kernels().Crop(spec.Map(image, corners, op.element()), op.element(), op.Data(0),
                      op.Int64s(1), fill, y);
  }
}

void CropsGrad(const CropSpec& spec, const Invocation& op) {
  Require(op.element().is_float(), "the gradient must hold floating-point numbers");
  const Shape crops = op.shape(0), corners = op.shape(1);
  const Shape image = spec.ImageShape(crops, corners, op.Sizes("image_size", 2));
  if (spec.indexed) op.MixesFirstAxis();
  if (void* dx = op.Output(image)) {
    op.kernels().CropGrad(spec.Of(crops, corners).Map(image, corners, op.element()),
                          op.element().scalar, op.Data(0), op.Int64s(1), dx);
  }
}

// The two ops of tiling begin with the same inputs: total, corners, weights and margin.
struct TilingSpec {
  bool channels_last = false, in_place = false;

  CropSpec Crops(const Invocation& op) const { return {op.shape(2), true, channels_last}; }

  CropMap Map(const Invocation& op) const {
    Require(op.element().scalar >= Scalar::kFloat, "the total must be of float32 or wider");
    op.MixesFirstAxis();
    Crops(op).CropsShape(op.shape(0), op.shape(1));
    return Crops(op).Map(op.shape(0), op.shape(1), op.element(), op.Sizes("margin", 3));
  }

  // The output, holding the total.
  void* Total(const Invocation& op) const {
    void* const total = op.OutputOverInput(in_place);
    if (total && total != op.Data(0)) {
      const IndexMap copy = IndexMap::Separable({Axis::Identity(Product(op.shape(0)))});
      op.kernels().Gather(copy, op.element(), op.Data(0), nullptr, total);
    }
    return total;
  }
};

void ReadSpec(const Attributes& a, TilingSpec* spec) {
  *spec = {a.Flag("channels_last"), a.Flag("in_place")};
}

void AddCrops(const TilingSpec& spec, const Invocation& op) {
  const CropMap map = spec.Map(op);
  RequireShape("the crops", op.shape(4), spec.Crops(op).CropsShape(op.shape(0), op.shape(1)));
  const void* const weights = op.Data(2, op.element().real());
  if (void* total = spec.Total(op)) {
    op.kernels().AddCrops(map, op.element().scalar, op.Data(4), op.Int64s(1), weights, total);
  }
}

void DivideByCover(const TilingSpec& spec, const Invocation& op) {
  const CropMap map = spec.Map(op);
  const void* const weights = op.Data(2, op.element().real());
  if (void* total = spec.Total(op)) {
    op.kernels().DivideByCover(map, op.element().scalar, op.Int64s(1), weights, total);
  }
}

template <class Spec, void (*kRun)(const Spec&, const Invocation&)>
Operation Bind(const Attributes& attributes) {
  Spec spec;
  ReadSpec(attributes, &spec);
  return [spec](const Invocation& op) { kRun(spec, op); };
}

}  // namespace

const std::vector<OperationKind>& OperationKinds() {
#define KIND(name, Spec) "Imgops>" #name, Bind<Spec, name>
  static const auto* const kinds = new std::vector<OperationKind>{
      {KIND(Pad, PadSpec), {"paddings"}, {"x", "constant", "y"}},
      {KIND(PadGrad, PadSpec), {"paddings"}, {"dy", "dx"}},
      {KIND(ResizeNearest, ResizeSpec), {"size", "scale"}, {"x", "y"}},
      {KIND(ResizeNearestGrad, ResizeSpec), {"size"}, {"dy", "dx"}},
      {KIND(Im2Col, PatchSpec), {}, {"x", "columns"}},
      {KIND(Fold, FoldSpec), {"output_size"}, {"columns", "weights", "y"}},
      {KIND(Glimpse, GlimpseSpec), {}, {"x", "offsets", "seed", "y"}},
      {KIND(GlimpseGrad, GlimpseSpec), {"image_size"}, {"dy", "offsets", "dx"}},
      {KIND(GlimpseOffsetsGrad, GlimpseSpec), {}, {"x", "offsets", "seed", "dy", "d_offsets"}},
      {KIND(Crops, CropSpec), {"size"}, {"x", "corners", "constant", "y"}},
      {KIND(CropsGrad, CropSpec), {"image_size"}, {"dy", "corners", "dx"}},
      {KIND(AddCrops, TilingSpec), {"margin"}, {"total", "corners", "weights", "crops", "y"}},
      {KIND(DivideByCover, TilingSpec), {"margin"}, {"total", "corners", "weights", "y"}},
  };
#undef KIND
  return *kinds;
}

const OperationKind& FindOperation(std::string_view name) {
  for (const OperationKind& kind : OperationKinds()) {
    if (name == kind.name) return kind;
  }
  throw std::invalid_argument("unknown op '" + std::string(name) + "'");
}

}  // namespace imgops
