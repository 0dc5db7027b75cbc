// The kernels of pad, resize, im2col and fold.
#pragma once

#include "cc/core/index_map.h"
#include "cc/core/scalar.h"

namespace imgops {

// How a blending fold scales its sums.
struct Blending {
  const void* weights;  // one Accumulator per kernel tap, or null for ones
  bool mean;            // divide each pixel by the sum of its weights
};

class MapKernels {
 public:
  // out = map(image). `fill` points to one element, or is null for zero.
  virtual void Gather(const IndexMap& map, Element element, const void* image, const void* fill,
                      void* out) const = 0;
  // The adjoint of Gather: each pixel of `image` is the sum of its readers in `values`.
  virtual void Sum(const IndexMap& map, Element element, const void* values, void* image) const = 0;
  // Sum with weights, for floating-point elements.
  virtual void Blend(const IndexMap& map, Element element, const void* values, Blending blending,
                     void* image) const = 0;
  // The adjoint of a mean without weights: each reader gathers an equal share of its pixel.
  virtual void GatherShares(const IndexMap& map, Element element, const void* image,
                            void* out) const = 0;

 protected:
  ~MapKernels() = default;
};

}  // namespace imgops
