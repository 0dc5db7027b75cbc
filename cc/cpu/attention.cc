#include <vector>

#include "cc/core/plain_attention.h"
#include "cc/cpu/cpu_kernels.h"

namespace imgops::cpu {

void CpuKernels::Attend(const AttentionCall& call) const {
  std::vector<float> scratch(PlainAttention::Scratch(call));
  const double values = 2.0 * call.y.taps * call.x.taps * call.depth;
  PlainAttention::Run(call, scratch.data(), [&](int64_t count, const auto& body) {
    RunWorkers(pool_, count, Work().Add(kSweptValue, count * values),
               [&](WorkQueue& queue) { queue.ForEach(body); });
  });
}

}  // namespace imgops::cpu
