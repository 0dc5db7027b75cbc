// The CPU's kernels, as the tests name them.
#pragma once

#include <string>

#include "cc/cpu/cpu_kernels.h"
#include "cc/testing/thread_per_task.h"

namespace imgops::testing {

// `backend` is an instruction set, which a method may follow, as in "avx2:sweep".
template <class Visitor>
void VisitCpu(const std::string& backend, int threads, const Visitor& visit) {
  const size_t colon = Min(backend.find(':'), backend.size());
  const auto method = ParseChoice<cpu::Method>(
      "method", backend.substr(colon),
      {"", ":tables", ":runs", ":shuffles", ":transpose", ":streaming", ":sweep"});
  visit(cpu::CpuKernels(ThreadPerTask(threads), cpu::FindIsa(backend.substr(0, colon)), method));
}

}  // namespace imgops::testing
