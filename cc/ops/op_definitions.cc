// The ops' signatures and shape functions. Saved models depend on the signatures, which may only
// ever gain attributes with defaults.
#include <optional>

#include "cc/ops/bridge.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace imgops::ops {
namespace {

using tensorflow::shape_inference::DimensionHandle;
using tensorflow::shape_inference::InferenceContext;

// What shape inference knows of an op's inputs.
struct Inputs {
  InferenceContext* context;

  // An input of unknown rank ends the inference, with an unknown result.
  struct UnknownRank {};

  Shape shape(int index) const {
    const auto handle = context->input(index);
    if (!context->RankKnown(handle)) throw UnknownRank{};
    Shape dims;
    for (int i = 0; i < context->Rank(handle); ++i) {
      dims.push_back(context->Value(context->Dim(handle, i)));
    }
    return dims;
  }

  template <class Value = int64_t>
  std::optional<std::vector<Value>> values(const char* name, int index) const {
    const tensorflow::Tensor* tensor = context->input_tensor(index);
    if (tensor == nullptr) return std::nullopt;
    return ReadVector<Value>(name, *tensor);
  }
};

// Of output kOutput.
template <class Spec, Shape (*kInfer)(const Spec&, const Inputs&), int kOutput = 0>
absl::Status Infer(InferenceContext* context) {
  return Guard([&] {
    Spec spec;
    ReadSpec(NodeAttributes(context), &spec);
    try {
      std::vector<DimensionHandle> dims;
      for (int64_t size : kInfer(spec, Inputs{context})) dims.push_back(context->MakeDim(size));
      context->set_output(kOutput, context->MakeShape(dims));
    } catch (Inputs::UnknownRank) {
      context->set_output(kOutput, context->UnknownShape());
    }
  });
}

Shape Padded(const PadSpec& spec, const Inputs& in) {
  return spec.OutputShape(in.shape(0), in.values("paddings", 1));
}

Shape Unpadded(const PadSpec& spec, const Inputs& in) {
  return spec.ImageShape(in.shape(0), in.values("paddings", 1));
}

Shape Unresized(const ResizeSpec& spec, const Inputs& in) {
  return spec.OutputShape(in.shape(0), in.values("size", 1));
}

Shape Resized(const ResizeSpec& spec, const Inputs& in) {
  if (in.shape(1) != Shape{0}) {
    const auto size = in.values("size", 1);
    if (!size || !size->empty()) return spec.OutputShape(in.shape(0), size);
  }
  const auto scale = in.values<float>("scale", 2);
  return scale ? spec.ScaledShape(in.shape(0), *scale)
               : spec.OutputShape(in.shape(0), std::nullopt);
}

Shape Columns(const PatchSpec& spec, const Inputs& in) { return spec.ColumnsShape(in.shape(0)); }

Shape Folded(const PatchSpec& spec, const Inputs& in) {
  return spec.ImageShape(in.shape(0), in.values("output_size", 1));
}

Shape Glimpses(const GlimpseSpec& spec, const Inputs& in) {
  return spec.OutputShape(in.shape(0), in.shape(1));
}

Shape GlimpsedImage(const GlimpseSpec& spec, const Inputs& in) {
  return spec.ImageShape(in.shape(0), in.shape(1), in.values("image_size", 2));
}

Shape Offsets(const GlimpseSpec& spec, const Inputs& in) {
  RequireShape("the gradient", in.shape(3), Glimpses(spec, in));
  return in.shape(1);
}

Shape Cropped(const CropSpec& spec, const Inputs& in) {
  const Shape image = in.shape(0), unknown(Max<size_t>(image.size(), 2) - 2, kUnknown);
  const CropSpec sized{in.values("size", 2).value_or(unknown), spec.indexed, spec.channels_last};
  return sized.CropsShape(image, in.shape(1));
}

Shape CroppedImage(const CropSpec& spec, const Inputs& in) {
  return spec.ImageShape(in.shape(0), in.shape(1), in.values("image_size", 2));
}

Shape Correlated(const LocalSpec& spec, const Inputs& in) {
  RequireShape("query", in.shape(0), spec.ShapeOf(LocalTensor::kValues, in.shape(1)));
  return spec.ShapeOf(LocalTensor::kWeights, in.shape(1));
}

Shape Filtered(const LocalSpec& spec, const Inputs& in) {
  RequireShape("weights", in.shape(1), spec.ShapeOf(LocalTensor::kWeights, in.shape(0)));
  return spec.ShapeOf(LocalTensor::kValues, in.shape(0));
}

Shape Spread(const LocalSpec& spec, const Inputs& in) {
  return spec.ImageShape(in.shape(0), in.values("image_size", 2));
}

Shape Tokens(const AttentionSpec& spec, const Inputs& in) {
  return spec.TokensShape(in.shape(0), in.shape(1), in.shape(2), in.shape(3));
}

Shape Samples(const SampleSpec& spec, const Inputs& in) {
  return spec.ResultShape(in.shape(0), in.shape(1), in.shape(2));
}

Shape SampledImage(const SampleSpec& spec, const Inputs& in) {
  return spec.ImageShape(in.shape(0), in.values("image_size", 3));
}

// Each output is like one input, from number kFirst on.
template <int kFirst = 0>
absl::Status LikeInputs(InferenceContext* context) {
  for (int i = 0; i < context->num_outputs(); ++i)
    context->set_output(i, context->input(kFirst + i));
  return absl::OkStatus();
}

#define WIDE_FLOAT_TYPES "float, double, complex64, complex128"
#define FLOAT_TYPES "half, bfloat16, " WIDE_FLOAT_TYPES
#define NUMBER_TYPES "int8, int16, int32, int64, uint8, uint16, uint32, uint64, " FLOAT_TYPES
#define ANY_TYPE Attr("T: {bool, " NUMBER_TYPES "}")
#define NUMBER_TYPE Attr("T: {" NUMBER_TYPES "}")
#define FLOAT_TYPE Attr("T: {" FLOAT_TYPES "}")
#define INDEX_TYPE Attr("Tindex: {int32, int64} = DT_INT64")

#define PAD_ATTRIBUTES                 \
  Attr("modes: list(string)")          \
      .Attr("contiguous: bool = true") \
      .Attr("strict: bool = true")     \
      .Attr("channels_last: bool = false")

#define RESIZE_ATTRIBUTES \
  Attr("sampling: {'floor', 'align_corners', 'half_pixel'}").Attr("channels_last: bool = false")

#define PATCH_ATTRIBUTES            \
  Attr("ksizes: list(int)")         \
      .Attr("strides: list(int)")   \
      .Attr("dilations: list(int)") \
      .Attr("pads: list(int)")      \
      .Attr("same: bool = false")   \
      .Attr("channels_last: bool = false")

#define GLIMPSE_ATTRIBUTES                                     \
  Attr("size: list(int)")                                      \
      .Attr("centered: bool = true")                           \
      .Attr("normalized: bool = true")                         \
      .Attr("bilinear: bool = false")                          \
      .Attr("noise: {'zero', 'uniform', 'gaussian'} = 'zero'") \
      .Attr("derivative: list(int) = [0, 0]")                  \
      .Attr("channels_last: bool = true")

#define CROP_ATTRIBUTES INDEX_TYPE.Attr("indexed: bool = false").Attr("channels_last: bool = false")

#define LOCAL_SIGNATURE                           \
  Output("y: T")                                  \
      .Attr("T: {half, bfloat16, float, double}") \
      .Attr("upsample: list(int)")                \
      .Attr("groups: int = 1")                    \
      .Attr("inside: bool = false")               \
      .PATCH_ATTRIBUTES

// With `in_place`, the op writes into `total` even though others hold it. That is for eager calls.
#define TILING_SIGNATURE(types)                       \
  Input("total: T")                                   \
      .Input("corners: int64")                        \
      .Input("weights: Tweights")                     \
      .Input("margin: Tindex")                        \
      .Output("y: T")                                 \
      .Attr("T: {" types "}")                         \
      .Attr("Tweights: {float, double}")              \
      .INDEX_TYPE.Attr("channels_last: bool = false") \
      .Attr("in_place: bool = false")                 \
      .SetShapeFn(LikeInputs<>)

// Fails with `message` unless `condition` holds. XLA drops TensorFlow's own.
REGISTER_OP("Imgops>Assert")
    .Input("condition: T")
    .Output("y: T")
    .Attr("T: {bool}")
    .Attr("message: string")
    .SetShapeFn(LikeInputs<>);

// `constant` holds one value, or none for zero.
REGISTER_OP("Imgops>Pad")
    .Input("x: T")
    .Input("paddings: Tindex")
    .Input("constant: T")
    .Output("y: T")
    .ANY_TYPE.INDEX_TYPE.PAD_ATTRIBUTES.SetShapeFn(Infer<PadSpec, Padded>);

REGISTER_OP("Imgops>PadGrad")
    .Input("dy: T")
    .Input("paddings: Tindex")
    .Output("dx: T")
    .NUMBER_TYPE.INDEX_TYPE.PAD_ATTRIBUTES.SetShapeFn(Infer<PadSpec, Unpadded>);

// `scale` applies if `size` is empty.
REGISTER_OP("Imgops>ResizeNearest")
    .Input("x: T")
    .Input("size: Tindex")
    .Input("scale: float")
    .Output("y: T")
    .ANY_TYPE.INDEX_TYPE.RESIZE_ATTRIBUTES.SetShapeFn(Infer<ResizeSpec, Resized>);

REGISTER_OP("Imgops>ResizeNearestGrad")
    .Input("dy: T")
    .Input("size: Tindex")
    .Output("dx: T")
    .NUMBER_TYPE.INDEX_TYPE.RESIZE_ATTRIBUTES.SetShapeFn(Infer<ResizeSpec, Unresized>);

// With `shares`, each pixel is divided among the windows that read it: the gradient of a mean.
REGISTER_OP("Imgops>Im2Col")
    .Input("x: T")
    .Output("columns: T")
    .ANY_TYPE.PATCH_ATTRIBUTES.Attr("shares: bool = false")
    .SetShapeFn(Infer<PatchSpec, Columns>);

// `weights` is read only if `weighted`. It is double for T of double precision, and else float.
// `allow_empty` is for the gradient of Im2Col, whose image may have an empty side.
REGISTER_OP("Imgops>Fold")
    .Input("columns: T")
    .Input("output_size: Tindex")
    .Input("weights: Tweights")
    .Output("y: T")
    .Attr("Tweights: {float, double} = DT_FLOAT")
    .Attr("weighted: bool = false")
    .Attr("mean: bool = false")
    .Attr("allow_empty: bool = false")
    .NUMBER_TYPE.INDEX_TYPE.PATCH_ATTRIBUTES.SetShapeFn(Infer<PatchSpec, Folded>);

// `seed` holds two values, and may be empty for zero noise.
REGISTER_OP("Imgops>Glimpse")
    .Input("x: T")
    .Input("offsets: float")
    .Input("seed: int64")
    .Output("y: T")
    .ANY_TYPE.GLIMPSE_ATTRIBUTES.SetShapeFn(Infer<GlimpseSpec, Glimpses>);

REGISTER_OP("Imgops>GlimpseGrad")
    .Input("dy: T")
    .Input("offsets: float")
    .Input("image_size: Tindex")
    .Output("dx: T")
    .FLOAT_TYPE.INDEX_TYPE.GLIMPSE_ATTRIBUTES.SetShapeFn(Infer<GlimpseSpec, GlimpsedImage>);

REGISTER_OP("Imgops>GlimpseOffsetsGrad")
    .Input("x: T")
    .Input("offsets: float")
    .Input("seed: int64")
    .Input("dy: T")
    .Output("d_offsets: float")
    .FLOAT_TYPE.GLIMPSE_ATTRIBUTES.SetShapeFn(Infer<GlimpseSpec, Offsets>);

// CropSpec describes `corners`. `constant` is as for Pad.
REGISTER_OP("Imgops>Crops")
    .Input("x: T")
    .Input("corners: int64")
    .Input("size: Tindex")
    .Input("constant: T")
    .Output("y: T")
    .ANY_TYPE.CROP_ATTRIBUTES.SetShapeFn(Infer<CropSpec, Cropped>);

REGISTER_OP("Imgops>CropsGrad")
    .Input("dy: T")
    .Input("corners: int64")
    .Input("image_size: Tindex")
    .Output("dx: T")
    .FLOAT_TYPE.CROP_ATTRIBUTES.SetShapeFn(Infer<CropSpec, CroppedImage>);

// `corners` name their images, and `weights` has the shape of a crop's spatial axes.
REGISTER_OP("Imgops>AddCrops").TILING_SIGNATURE(FLOAT_TYPES).Input("crops: T");
REGISTER_OP("Imgops>DivideByCover").TILING_SIGNATURE(WIDE_FLOAT_TYPES);

// cc/core/local.h describes these three.
REGISTER_OP("Imgops>LocalCorrelation")
    .Input("query: T")
    .Input("x: T")
    .LOCAL_SIGNATURE.SetShapeFn(Infer<LocalSpec, Correlated>);

REGISTER_OP("Imgops>LocalFilter")
    .Input("x: T")
    .Input("weights: T")
    .LOCAL_SIGNATURE.SetShapeFn(Infer<LocalSpec, Filtered>);

REGISTER_OP("Imgops>LocalSpread")
    .Input("values: T")
    .Input("weights: T")
    .Input("image_size: Tindex")
    .INDEX_TYPE.LOCAL_SIGNATURE.SetShapeFn(Infer<LocalSpec, Spread>);

// `bias` has shape [0] for none, and `scale` has one value.
#define ATTENTION_SIGNATURE         \
  Input("query: T")                 \
      .Input("key: T")              \
      .Input("value: T")            \
      .Input("bias: float")         \
      .Input("scale: float")        \
      .Attr("T: {half, bfloat16}")  \
      .Attr("ksizes: list(int)")    \
      .Attr("dilations: list(int)") \
      .Attr("heads: int")

REGISTER_OP("Imgops>NeighborhoodAttention")
    .ATTENTION_SIGNATURE.Output("y: T")
    .Output("log_sums: float")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->input(0));
      return Infer<AttentionSpec, Tokens, 1>(context);
    });

REGISTER_OP("Imgops>NeighborhoodAttentionGrad")
    .ATTENTION_SIGNATURE.Input("y: T")
    .Input("log_sums: float")
    .Input("dy: T")
    .Output("dquery: T")
    .Output("dkey: T")
    .Output("dvalue: T")
    .Output("dbias: float")
    .SetShapeFn(LikeInputs<>);

// cc/core/sample.h describes these three. `weights` has shape [0] unless `weighted`, and `constant`
// is as for Pad.
#define SAMPLE_SIGNATURE(first)                                        \
  Input(first)                                                         \
      .Input("points: Tpoints")                                        \
      .Input("weights: T")                                             \
      .Attr("Tpoints: {float, double}")                                \
      .Attr("interpolation: {'nearest', 'bilinear', 'bicubic'}")       \
      .Attr("modes: list(string)")                                     \
      .Attr("coordinates: {'pixels', 'flow', 'grid', 'aligned_grid'}") \
      .Attr("weighted: bool")
#define REAL_TYPE Attr("T: {half, bfloat16, float, double}")

REGISTER_OP("Imgops>Sample")
    .SAMPLE_SIGNATURE("x: T")
    .Input("constant: T")
    .Output("y: T")
    .ANY_TYPE.SetShapeFn(Infer<SampleSpec, Samples>);

REGISTER_OP("Imgops>SampleGrad")
    .SAMPLE_SIGNATURE("dy: T")
    .Input("image_size: Tindex")
    .Output("dx: T")
    .REAL_TYPE.INDEX_TYPE.SetShapeFn(Infer<SampleSpec, SampledImage>);

REGISTER_OP("Imgops>SamplePointsGrad")
    .SAMPLE_SIGNATURE("x: T")
    .Input("constant: T")
    .Input("dy: T")
    .Output("dpoints: Tpoints")
    .Output("dweights: T")
    .REAL_TYPE.SetShapeFn(LikeInputs<1>);

}  // namespace
}  // namespace imgops::ops
