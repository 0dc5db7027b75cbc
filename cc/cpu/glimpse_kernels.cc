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
                         const float* offsets, const int64_t* seed, void* windows) const {
  RunLoop(pool_, isa_.glimpse_rows, {map, scalar, image, offsets, seed, nullptr},
          map.images * map.windows * map.planes * map.y.size, map.window_row(), windows);
}

void CpuKernels::GlimpseGrad(const GlimpseMap& map, Scalar scalar, const void* windows,
                             const float* offsets, void* image) const {
  RunLoop(pool_, isa_.glimpse_grad_rows, {map, scalar, nullptr, offsets, nullptr, windows},
          map.images * map.planes * map.y.in, map.image_row(), image);
}

void CpuKernels::GlimpseOffsetsGrad(const GlimpseMap& map, Scalar scalar, const void* image,
                                    const float* offsets, const int64_t* seed, const void* windows,
                                    float* offsets_grad) const {
  RunLoop(pool_, isa_.offsets_grad, {map, scalar, image, offsets, seed, windows},
          map.images * map.windows, map.planes * map.y.size * map.window_row(), offsets_grad);
}

}  // namespace imgops::cpu
