// The kernels of sampling on the CPU.
#include "cc/cpu/cpu_kernels.h"
#include "cc/cpu/memory.h"
#include "cc/cpu/sample/loops.h"

namespace imgops::cpu {

void CpuKernels::Sample(const SampleCall& call) const {
  constexpr int64_t kBlockLinks = 1024;
  const int64_t corners = call.axes[0].taps * call.axes[1].taps * call.axes[2].taps;
  const int64_t block_items =
      Max<int64_t>(Max<int64_t>(kBlockLinks / corners, 32) / Max<int64_t>(call.count, 1), 1);
  const double links = 1.0 * call.images * call.items() * call.count * corners;
  const int64_t pixel_bytes = call.groups * call.depth * call.element.bytes();
  const bool by_image = call.pass == SamplePass::kByImage;
  const int64_t written = call.images * (by_image ? call.pixels() : call.queries) * pixel_bytes;
  const Work work =
      Work().Add(kPoint, links).Add(kVector, links * call.depth / 16).Add(kUncachedByte, written);
  if (call.pass != SamplePass::kByPoints) AskForHugePages(call.output, written);

  // Each band places all the points of its image, and adds them in their order, whatever the
  // threads.
  const int64_t threads = Clamp<int64_t>(pool_.WorthOf(work), 1, pool_.size());
  const int64_t bands = Min(CeilDiv(threads, call.images), call.pixels());
  const SamplePlan plan{call, block_items, by_image ? bands : CeilDiv(call.items(), block_items)};
  RunWorkers(pool_, call.images * plan.tasks, work,
             [&](WorkQueue& queue) { SampleLoopsFor(isa_).work(plan, queue); });
}

}  // namespace imgops::cpu
