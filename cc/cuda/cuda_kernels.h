// The kernels on a CUDA stream. This header needs no CUDA include.
//
// A host compiler builds the same sources into an emulation that runs each grid in a loop, which
// is how they are tested on machines without a GPU.
#pragma once

#include <functional>
#include <utility>

#include "cc/core/kernels.h"

namespace imgops::cuda {

// Gives so many bytes on the device, which last for the launches of one kernel. It is called once
// at most.
using Scratch = std::function<void*(int64_t)>;

class CudaKernels final : public Kernels {
 public:
  // `stream` is a cudaStream_t of the current device. `always_64_bit` lets tests reach, with small
  // tensors, the variants that huge ones take.
  CudaKernels(void* stream, Scratch scratch, bool always_64_bit = false)
      : stream_(stream), scratch_(std::move(scratch)), always_64_bit_(always_64_bit) {}

  // A failed launch throws std::runtime_error.
  void Gather(const IndexMap& map, Element element, const void* image, const void* fill,
              void* out) const override;
  void Sum(const IndexMap& map, Element element, const void* values, void* image) const override;
  void Blend(const IndexMap& map, Element element, const void* values, Blending blending,
             void* image) const override;
  void GatherShares(const IndexMap& map, Element element, const void* image,
                    void* out) const override;
  void Glimpse(const GlimpseMap& map, Scalar scalar, const void* image, const float* offsets,
               const int64_t* seed, void* glimpses) const override;
  void GlimpseGrad(const GlimpseMap& map, Scalar scalar, const void* glimpses, const float* offsets,
                   void* image) const override;
  void GlimpseOffsetsGrad(const GlimpseMap& map, Scalar scalar, const void* image,
                          const float* offsets, const int64_t* seed, const void* glimpses,
                          float* offsets_grad) const override;
  void Crop(const CropMap& map, Element element, const void* image, const int64_t* corners,
            const void* fill, void* crops) const override;
  void CropGrad(const CropMap& map, Scalar scalar, const void* crops, const int64_t* corners,
                void* image) const override;
  void AddCrops(const CropMap& map, Scalar scalar, const void* crops, const int64_t* corners,
                const void* weights, void* image) const override;
  void DivideByCover(const CropMap& map, Scalar scalar, const int64_t* corners, const void* weights,
                     void* image) const override;
  void Local(const LocalCall& call) const override;
  void Sample(const SampleCall& call) const override;
  void Attend(const AttentionCall& call) const override;
  bool IsTrue(const void* flag) const override;

 private:
  void* stream_;
  Scratch scratch_;
  bool always_64_bit_;
};

}  // namespace imgops::cuda
