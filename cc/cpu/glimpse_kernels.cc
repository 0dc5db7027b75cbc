// Glimpse and its gradients on the CPU.
#include "cc/cpu/cpu_kernels.h"
#include "cc/cpu/pages.h"

namespace imgops::cpu {
namespace {

template <class Output, class Loop>
void RunLoop(const ThreadPool& pool, Loop loop, const GlimpseInputs& inputs, int64_t count,
             int64_t item_values, Output* out) {
  const int64_t bytes = count * item_values * Element{inputs.scalar}.bytes();
  if constexpr (std::is_void_v<Output>) AskForHugePages(out, bytes);
  RunWorkers(pool, count, (inputs.map.bilinear ? 4 : 2) * bytes, [&](WorkQueue& queue) {
    for (int64_t begin, end; queue.Take(&begin, &end);) loop(inputs, begin, end, out);
  });
}

}  // namespace

void CpuKernels::Glimpse(const GlimpseMap& map, Scalar scalar, const void* image,
                         const float* offsets, const int64_t* seed, void* glimpses) const {
  RunLoop(pool_, isa_.glimpse_rows, {map, scalar, image, offsets, seed, nullptr},
          map.images * map.glimpses * map.planes * map.y.size, map.glimpse_row(), glimpses);
}

void CpuKernels::GlimpseGrad(const GlimpseMap& map, Scalar scalar, const void* glimpses,
                             const float* offsets, void* image) const {
  RunLoop(pool_, isa_.glimpse_grad_rows, {map, scalar, nullptr, offsets, nullptr, glimpses},
          map.images * map.planes * map.y.in, map.image_row(), image);
}

void CpuKernels::GlimpseOffsetsGrad(const GlimpseMap& map, Scalar scalar, const void* image,
                                    const float* offsets, const int64_t* seed, const void* glimpses,
                                    float* offsets_grad) const {
  RunLoop(pool_, isa_.offsets_grad, {map, scalar, image, offsets, seed, glimpses},
          map.images * map.glimpses, map.planes * map.y.size * map.glimpse_row(), offsets_grad);
}

}  // namespace imgops::cpu
