// The ops of local_correlation and local_filter.
#include "cc/core/operations.h"

namespace imgops {

void ReadSpec(const Attributes& a, LocalSpec* spec) {
  ReadSpec(a, &spec->windows);
  spec->inside = a.Flag("inside");
  spec->upsample = a.Integers("upsample");
  spec->groups = a.Integer("groups");
}

namespace {

// `weights`, `values` and `image` are the numbers of those inputs. That of the output is not used.
void Run(const LocalSpec& spec, const Invocation& op, LocalTensor written, const Shape& image_shape,
         int weights, int values, int image) {
  Require(op.element().is_float() && op.element().parts == 1, "the inputs must hold real floats");
  const Shape weights_shape = spec.ShapeOf(LocalTensor::kWeights, image_shape);
  const Shape values_shape = spec.ShapeOf(LocalTensor::kValues, image_shape);
  if (written != LocalTensor::kWeights) RequireShape("weights", op.shape(weights), weights_shape);
  if (written != LocalTensor::kValues) RequireShape("query", op.shape(values), values_shape);
  op.SharesBatch(1);
  void* const output = op.Output(written == LocalTensor::kWeights  ? weights_shape
                                 : written == LocalTensor::kValues ? values_shape
                                                                   : image_shape);
  if (output == nullptr) return;
  op.kernels().Local({spec.Map(image_shape), op.element().scalar, written, output, op.Data(weights),
                      op.Data(values), op.Data(image)});
}

void LocalCorrelation(const LocalSpec& spec, const Invocation& op) {
  Run(spec, op, LocalTensor::kWeights, op.shape(1), /*weights=*/0, /*values=*/0, /*image=*/1);
}

void LocalFilter(const LocalSpec& spec, const Invocation& op) {
  Run(spec, op, LocalTensor::kValues, op.shape(0), /*weights=*/1, /*values=*/0, /*image=*/0);
}

void LocalSpread(const LocalSpec& spec, const Invocation& op) {
  const Shape image = spec.ImageShape(op.shape(0), op.Sizes("image_size", 2));
  Run(spec, op, LocalTensor::kImage, image, /*weights=*/1, /*values=*/0, /*image=*/0);
}

}  // namespace

std::vector<OperationKind> LocalOperations() {
  return {
      {IMGOPS_KIND(LocalCorrelation, LocalSpec), {}, {"query", "x", "y"}},
      {IMGOPS_KIND(LocalFilter, LocalSpec), {}, {"x", "weights", "y"}},
      {IMGOPS_KIND(LocalSpread, LocalSpec), {"image_size"}, {"values", "weights", "y"}},
  };
}

}  // namespace imgops
