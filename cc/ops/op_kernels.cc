// Each op checks its inputs with the core's geometry, and then calls one kernel.
#include "cc/ops/invocation.h"

namespace imgops::ops {
namespace {

void Pad(const PadSpec& spec, const Invocation& op) {
  const Shape image = op.shape(0), paddings = op.values("paddings", 1);
  const int64_t constants = op.tensor(2).NumElements();
  Require(constants <= 1 && op.tensor(2).dims() <= 1,
          "constant_value must be a scalar or have shape [1], got shape ", op.shape(2));
  if (void* y = op.Output(spec.OutputShape(image, paddings))) {
    op.kernels.Gather(spec.Map(image, paddings), op.element, op.data(0),
                      constants ? op.data(2) : nullptr, y);
  }
}

void PadGrad(const PadSpec& spec, const Invocation& op) {
  const Shape paddings = op.values("paddings", 1), image = spec.ImageShape(op.shape(0), paddings);
  if (void* dx = op.Output(image)) {
    op.kernels.Sum(spec.Map(image, paddings), op.element, op.data(0), dx);
  }
}

void ResizeNearest(const ResizeSpec& spec, const Invocation& op) {
  const Shape image = op.shape(0), size = op.values("size", 1);
  const std::vector<float> scale = op.values<float>("scale", 2);
  const Shape resized = size.empty() && !scale.empty() ? spec.ScaledShape(image, scale)
                                                       : spec.OutputShape(image, size);
  if (void* y = op.Output(resized)) {
    op.kernels.Gather(spec.Map(image, resized), op.element, op.data(0), nullptr, y);
  }
}

void ResizeNearestGrad(const ResizeSpec& spec, const Invocation& op) {
  const Shape resized = op.shape(0), image = spec.OutputShape(resized, op.values("size", 1));
  if (void* dx = op.Output(image)) {
    op.kernels.Sum(spec.Map(image, resized), op.element, op.data(0), dx);
  }
}

void Im2Col(const PatchSpec& spec, const Invocation& op) {
  const Shape image = op.shape(0);
  if (void* columns = op.Output(spec.ColumnsShape(image))) {
    op.kernels.Gather(spec.Map(image), op.element, op.data(0), nullptr, columns);
  }
}

struct FoldSpec : PatchSpec {
  bool weighted = false, mean = false, allow_empty = false;
};

void ReadSpec(tensorflow::OpKernelConstruction* context, FoldSpec* spec) {
  ops::ReadSpec(context, static_cast<PatchSpec*>(spec));
  spec->weighted = Attribute<bool>(context, "weighted");
  spec->mean = Attribute<bool>(context, "mean");
  spec->allow_empty = Attribute<bool>(context, "allow_empty");
}

void Fold(const FoldSpec& spec, const Invocation& op) {
  const Shape size = op.values("output_size", 1);
  if (!spec.allow_empty) RequireWithin("output_size", size, 1);
  const Shape image = spec.ImageShape(op.shape(0), size);
  const bool blends = spec.weighted || spec.mean;
  Require(!blends || op.element.is_float(), "a mean or weights need a floating-point input");
  if (spec.weighted) {
    RequireShape("weights", op.shape(2), spec.kernel);
    Require(
        (op.tensor(2).dtype() == tensorflow::DT_DOUBLE) == (op.element.scalar == Scalar::kDouble),
        "weights must be float64 for an input of double precision, and else float32");
  }
  void* y = op.Output(image);
  if (y == nullptr) return;
  if (!blends) return op.kernels.Sum(spec.Map(image), op.element, op.data(0), y);
  op.kernels.Blend(spec.Map(image), op.element, op.data(0),
                   {spec.weighted ? op.data(2) : nullptr, spec.mean}, y);
}

const int64_t* Seed(const GlimpseSpec& spec, const Invocation& op) {
  if (spec.noise != Noise::kZero) RequireShape("seed", op.shape(2), {2});
  return op.data<int64_t>(2);
}

void Glimpse(const GlimpseSpec& spec, const Invocation& op) {
  const Shape image = op.shape(0), offsets = op.shape(1);
  const Shape glimpses = spec.OutputShape(image, offsets);
  const GlimpseMap map = spec.Map(image, offsets, op.element);
  const int64_t* seed = Seed(spec, op);
  if (void* y = op.Output(glimpses)) {
    op.kernels.Glimpse(map, op.element.scalar, op.data(0), op.data<float>(1), seed, y);
  }
}

void GlimpseGrad(const GlimpseSpec& spec, const Invocation& op) {
  const Shape offsets = op.shape(1);
  const Shape image = spec.ImageShape(op.shape(0), offsets, op.values("image_size", 2));
  if (void* dx = op.Output(image)) {
    op.kernels.GlimpseGrad(spec.Map(image, offsets, op.element), op.element.scalar, op.data(0),
                           op.data<float>(1), dx);
  }
}

void GlimpseOffsetsGrad(const GlimpseSpec& spec, const Invocation& op) {
  Require(spec.bilinear, "only bilinear glimpses have a gradient for their offsets");
  const Shape image = op.shape(0), offsets = op.shape(1);
  RequireShape("the gradient", op.shape(3), spec.OutputShape(image, offsets));
  const int64_t* seed = Seed(spec, op);
  if (void* d_offsets = op.Output(offsets)) {
    op.kernels.GlimpseOffsetsGrad(spec.Map(image, offsets, op.element), op.element.scalar,
                                  op.data(0), op.data<float>(1), seed, op.data(3),
                                  static_cast<float*>(d_offsets));
  }
}

// `sizes` marks the inputs that the host reads; `tensors` marks all the rest.
#ifdef IMGOPS_WITH_CUDA
std::vector<tensorflow::DataType> DeviceTypes() {
  using namespace tensorflow;
  return {DT_BOOL,   DT_INT8, DT_INT16,    DT_INT64, DT_UINT8,  DT_UINT16,    DT_UINT32,
          DT_UINT64, DT_HALF, DT_BFLOAT16, DT_FLOAT, DT_DOUBLE, DT_COMPLEX64, DT_COMPLEX128};
}

// TensorFlow keeps a GPU's int32 tensors on the host, so those take the CPU's kernels.
#define REGISTER_ON_GPU(op, Spec, sizes, tensors)                                                  \
  REGISTER_KERNEL_BUILDER(                                                                         \
      Name("Imgops>" #op).Device(tensorflow::DEVICE_GPU).TypeConstraint("T", DeviceTypes()) sizes, \
      Op<Spec, op, Memory::kCuda>);                                                                \
  REGISTER_KERNEL_BUILDER(Name("Imgops>" #op)                                                      \
                              .Device(tensorflow::DEVICE_GPU)                                      \
                              .TypeConstraint<int32_t>("T") sizes tensors,                         \
                          Op<Spec, op, Memory::kHost>)
#else
#define REGISTER_ON_GPU(op, Spec, sizes, tensors) static_assert(true)
#endif

#define REGISTER(op, Spec, sizes, tensors)                                    \
  REGISTER_KERNEL_BUILDER(Name("Imgops>" #op).Device(tensorflow::DEVICE_CPU), \
                          Op<Spec, op, Memory::kHost>);                       \
  REGISTER_ON_GPU(op, Spec, sizes, tensors)

// clang-format off
#define HOST(name) .HostMemory(#name)
REGISTER(Pad, PadSpec, HOST(paddings), HOST(x) HOST(constant) HOST(y));
REGISTER(PadGrad, PadSpec, HOST(paddings), HOST(dy) HOST(dx));
REGISTER(ResizeNearest, ResizeSpec, HOST(size) HOST(scale), HOST(x) HOST(y));
REGISTER(ResizeNearestGrad, ResizeSpec, HOST(size), HOST(dy) HOST(dx));
REGISTER(Im2Col, PatchSpec, , HOST(x) HOST(columns));
REGISTER(Fold, FoldSpec, HOST(output_size), HOST(columns) HOST(weights) HOST(y));
REGISTER(Glimpse, GlimpseSpec, , HOST(x) HOST(offsets) HOST(seed) HOST(y));
REGISTER(GlimpseGrad, GlimpseSpec, HOST(image_size), HOST(dy) HOST(offsets) HOST(dx));
REGISTER(GlimpseOffsetsGrad, GlimpseSpec, , HOST(x) HOST(offsets) HOST(seed) HOST(dy) HOST(d_offsets));
// clang-format on

}  // namespace

// For `python -m tf_imgops`. Null if TF_IMGOPS_ISA names none that this processor has.
IMGOPS_EXPORT const char* imgops_instruction_set() {
  const char* name = nullptr;
  Guard([&] { name = ChosenIsa().name; }).IgnoreError();
  return name;
}

}  // namespace imgops::ops
