// The kernels of local_correlation and local_filter on the CPU.
#include "cc/cpu/cpu_kernels.h"
#include "cc/cpu/local/loops.h"
#include "cc/cpu/memory.h"

namespace imgops::cpu {

void CpuKernels::Local(const LocalCall& call) const {
  const LocalMap& map = call.map;
  const auto size = [&](LocalTensor tensor) {
    return map.images * map.pixels(tensor) * map.channels(tensor);
  };
  AskForHugePages(call.output, size(call.written) * Element{call.scalar}.bytes());
  const LocalPlan plan(call);
  const double weights = size(LocalTensor::kWeights);
  const Work work = Work().Add(kWeight, weights).Add(kProduct, weights * map.group_channels);
  RunWorkers(pool_, plan.strips() * plan.rows(), work,
             [&](WorkQueue& queue) { LocalLoopsFor(isa_).work(plan, queue); });
}

}  // namespace imgops::cpu
