// The ops on boxes whose positions are data: glimpses, crops and tiles.
#include "cc/core/operations.h"

namespace imgops {

void ReadSpec(const Attributes& a, GlimpseSpec* spec) {
  *spec = {a.Integers("size"),     a.Integers("derivative"), a.Flag("centered"),
           a.Flag("normalized"),   a.Flag("bilinear"),       ParseNoise(a.Word("noise")),
           a.Flag("channels_last")};
}

void ReadSpec(const Attributes& a, CropSpec* spec) {
  *spec = {{}, a.Flag("indexed"), a.Flag("channels_last")};
}

namespace {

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
  op.SharesBatch(1);
  if (void* y = op.Output(glimpses)) {
    op.kernels().Glimpse(map, op.element().scalar, op.Data(0), op.Floats(1), seed, y);
  }
}

void GlimpseGrad(const GlimpseSpec& spec, const Invocation& op) {
  Require(op.element().is_float(), "the gradient must hold floating-point numbers");
  const Shape offsets = op.shape(1);
  const Shape image = spec.ImageShape(op.shape(0), offsets, op.Sizes("image_size", 2));
  op.SharesBatch(1);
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
  op.SharesBatch(1), op.SharesBatch(3);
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
  const void* const fill = op.FillValue(3);
  spec.indexed ? op.MixesFirstAxis() : op.SharesBatch(1);
  if (void* y = op.Output(spec.CropsShape(image, corners))) {
    op.kernels().Crop(spec.Map(image, corners, op.element()), op.element(), op.Data(0),
                      op.Int64s(1), fill, y);
  }
}

void CropsGrad(const CropSpec& spec, const Invocation& op) {
  Require(op.element().is_float(), "the gradient must hold floating-point numbers");
  const Shape crops = op.shape(0), corners = op.shape(1);
  const Shape image = spec.ImageShape(crops, corners, op.Sizes("image_size", 2));
  spec.indexed ? op.MixesFirstAxis() : op.SharesBatch(1);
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
    Require(op.element().is_float(), "the total must hold floating-point numbers");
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
  Require(op.element().scalar >= Scalar::kFloat, "the total must be of float32 or wider");
  const CropMap map = spec.Map(op);
  const void* const weights = op.Data(2, op.element().real());
  if (void* total = spec.Total(op)) {
    op.kernels().DivideByCover(map, op.element().scalar, op.Int64s(1), weights, total);
  }
}

}  // namespace

std::vector<OperationKind> BoxOperations() {
  return {
      {IMGOPS_KIND(Glimpse, GlimpseSpec), {}, {"x", "offsets", "seed", "y"}},
      {IMGOPS_KIND(GlimpseGrad, GlimpseSpec), {"image_size"}, {"dy", "offsets", "dx"}},
      {IMGOPS_KIND(GlimpseOffsetsGrad, GlimpseSpec),
       {},
       {"x", "offsets", "seed", "dy", "d_offsets"}},
      {IMGOPS_KIND(Crops, CropSpec), {"size"}, {"x", "corners", "constant", "y"}},
      {IMGOPS_KIND(CropsGrad, CropSpec), {"image_size"}, {"dy", "corners", "dx"}},
      {IMGOPS_KIND(AddCrops, TilingSpec),
       {"margin"},
       {"total", "corners", "weights", "crops", "y"}},
      {IMGOPS_KIND(DivideByCover, TilingSpec), {"margin"}, {"total", "corners", "weights", "y"}},
  };
}

}  // namespace imgops
