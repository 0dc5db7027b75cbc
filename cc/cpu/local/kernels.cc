// The kernels of local_correlation and local_filter on the CPU.
#include "cc/cpu/cpu_kernels.h"
#include "cc/cpu/local/loops.h"
#include "cc/cpu/memory.h"

namespace imgops::cpu {

void CpuKernels::Local(const LocalCall& call) const {
  const int64_t values =
      call.map.images * call.map.pixels(call.written) * call.map.channels(call.written);
  AskForHugePages(call.output, values * Element{call.scalar}.bytes());
  const LocalLoops& loops = LocalLoopsFor(isa_);
  const LocalPlan plan(call, loops.vector_bytes, method_);
  RunWorkers(pool_, plan.strips() * plan.rows, plan.work,
             [&](WorkQueue& queue) { loops.work(plan, queue); });
}

}  // namespace imgops::cpu
