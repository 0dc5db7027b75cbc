// The ops of fused neighbourhood attention.
#include "cc/core/operations.h"

namespace imgops {

void ReadSpec(const Attributes& a, AttentionSpec* spec) {
  *spec = {a.Integers("ksizes"), a.Integers("dilations"), a.Integer("heads")};
}

Shape AttentionSpec::TokensShape(const Shape& query, const Shape& key, const Shape& value,
                                 const Shape& bias) const {
  Require(kernel.size() == 2 && dilations.size() == 2, "ksizes and dilations must have 2 values");
  RequireWithin("ksizes", kernel, 1, 1 << 12);
  RequireWithin("dilations", dilations, 1);
  RequireWithin("heads", {heads}, 1);
  Require(query.size() == 4, "query must have rank 4, got shape ", query);
  RequireSizeLimit("query", query);
  RequireShape("key", key, query);
  RequireShape("value", value, query);
  Require(query[3] == kUnknown || query[3] == 32 * heads || query[3] == 64 * heads ||
              query[3] == kMostDepth * heads,
          "each of the ", heads, " heads must have 32, 64 or 128 channels, but query has shape ",
          query);
  if (bias != Shape{0}) RequireShape("bias", bias, {heads, 2 * kernel[0] - 1, 2 * kernel[1] - 1});
  return {query[0], query[1], query[2], heads};
}

namespace {

constexpr Element kFloat{Scalar::kFloat};

// Both ops begin with query, key, value, bias and scale.
AttentionCall CallOf(const AttentionSpec& spec, const Invocation& op, Shape* tokens) {
  const Shape image = op.shape(0);
  *tokens = spec.TokensShape(image, op.shape(1), op.shape(2), op.shape(3));
  const Scalar scalar = op.element().scalar;
  Require(scalar == Scalar::kHalf || scalar == Scalar::kBFloat16,
          "query must be of half precision");
  const std::vector<float> scale = op.Factors("scale", 4);
  Require(scale.size() == 1, "scale must have one value");
  op.SharesBatch(1), op.SharesBatch(2);
  AttentionCall call{};
  call.images = image[0], call.heads = spec.heads, call.depth = image[3] / spec.heads;
  call.y = {image[1], spec.kernel[0], spec.dilations[0]};
  call.x = {image[2], spec.kernel[1], spec.dilations[1]};
  call.scalar = scalar, call.scale = scale[0];
  call.query = op.Data(0), call.key = op.Data(1), call.value = op.Data(2);
  call.bias = Product(op.shape(3)) ? op.Floats(3) : nullptr;
  return call;
}

void NeighborhoodAttention(const AttentionSpec& spec, const Invocation& op) {
  Shape tokens;
  AttentionCall call = CallOf(spec, op, &tokens);
  call.result = op.Output(op.shape(0));
  call.log_sums = static_cast<float*>(op.Output(tokens, kFloat));
  if (call.result) op.kernels().Attend(call);
}

void NeighborhoodAttentionGrad(const AttentionSpec& spec, const Invocation& op) {
  Shape tokens;
  AttentionCall call = CallOf(spec, op, &tokens);
  RequireShape("y", op.shape(5), op.shape(0));
  RequireShape("log_sums", op.shape(6), tokens);
  RequireShape("the gradient", op.shape(7), op.shape(0));
  op.SharesBatch(5), op.SharesBatch(6), op.SharesBatch(7);
  call.result = const_cast<void*>(op.Data(5)), call.log_sums = const_cast<float*>(op.Floats(6));
  call.dy = op.Data(7);
  for (void** gradient : {&call.dquery, &call.dkey, &call.dvalue})
    *gradient = op.Output(op.shape(0));
  op.SumsOverBatch();
  call.dbias = static_cast<float*>(op.Output(op.shape(3), kFloat));
  if (call.dquery || call.dbias) op.kernels().Attend(call);
}

}  // namespace

std::vector<OperationKind> AttentionOperations() {
  return {
      {IMGOPS_KIND(NeighborhoodAttention, AttentionSpec),
       {"scale"},
       {"query", "key", "value", "bias", "y", "log_sums"}},
      {IMGOPS_KIND(NeighborhoodAttentionGrad, AttentionSpec),
       {"scale"},
       {"query", "key", "value", "bias", "y", "log_sums", "dy", "dquery", "dkey", "dvalue",
        "dbias"}},
  };
}

}  // namespace imgops
