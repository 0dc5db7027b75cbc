// The geometry of fused neighbourhood attention: images in half precision, channels last.
#pragma once

#include "cc/core/local.h"

namespace imgops {

// The most channels of a head.
constexpr int kMostDepth = 128;
constexpr float kLog2E = 1.44269504f;

struct AttentionAxis {
  int64_t size, taps, dilation;

  // Among the positions of one residue. On a short axis, a window holds them all.
  template <class Index>
  IMGOPS_INLINE Sliding<Index> Of(Index members) const {
    return {Min(static_cast<Index>(taps), members), members};
  }
  // Of the bias.
  IMGOPS_INLINE int64_t offsets() const { return 2 * taps - 1; }
};

// A token is one head of one pixel.
struct AttentionCall {
  int64_t images, heads, depth;
  AttentionAxis y, x;
  Scalar scalar;
  float scale;
  const void *query, *key, *value;
  const float* bias;  // or null
  // The forward pass writes these two, and the gradient reads them.
  void* result;
  float* log_sums;  // for each token, the logarithm to base 2 of the softmax's denominator
  // Null in the forward pass.
  const void* dy;
  void *dquery, *dkey, *dvalue;
  float* dbias;

  bool is_gradient() const { return dquery || dbias; }
  IMGOPS_INLINE int64_t tokens() const { return images * y.size * x.size * heads; }
  IMGOPS_INLINE int64_t bias_values() const { return bias ? heads * y.offsets() * x.offsets() : 0; }
};

class AttentionKernels {
 public:
  // The forward pass, or all the gradients. There may be no tokens if there is a `dbias`.
  virtual void Attend(const AttentionCall& call) const = 0;

 protected:
  ~AttentionKernels() = default;
};

struct AttentionSpec {
  Shape kernel, dilations;
  int64_t heads = 1;

  // The shape of the log sums. A `bias` of shape [0] is none.
  Shape TokensShape(const Shape& query, const Shape& key, const Shape& value,
                    const Shape& bias) const;
};

}  // namespace imgops
