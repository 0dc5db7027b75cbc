// The kernels on a thread pool.
#pragma once

#include "cc/core/kernels.h"
#include "cc/cpu/isa.h"
#include "cc/cpu/map/plan.h"
#include "cc/cpu/parallel.h"

namespace imgops::cpu {

class CpuKernels final : public Kernels {
 public:
  CpuKernels(const ThreadPool& pool, Isa isa, Method method = Method::kFastest)
      : pool_(pool), isa_(isa), method_(method) {}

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
  bool IsTrue(const void* flag) const override { return *static_cast<const uint8_t*>(flag); }

 private:
  void RunMap(const IndexMap& map, Element element, Direction direction, const void* source,
              const void* fill, Blending blending, void* target) const;

  const ThreadPool& pool_;
  const Isa isa_;
  const Method method_;
};

}  // namespace imgops::cpu
