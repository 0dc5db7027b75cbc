// The C entry points that tests/support/harness.py calls.
#include <string>

#include "cc/cpu/cpu_kernels.h"
#include "cc/cuda/cuda_kernels.h"
#include "cc/cuda/traffic.h"
#include "cc/testing/call.h"
#include "cc/testing/thread_per_task.h"

namespace imgops::testing {

// Takes the units of work that the CPU's kernels have counted since the last call.
IMGOPS_EXPORT void imgops_take_work(double* counts) {
  memcpy(counts, std::exchange(ThreadPerTask::asked, {}).counts.data(), sizeof(cpu::Work));
}

// The name of unit number `index` and its time in the estimate, or null.
IMGOPS_EXPORT const char* imgops_unit(int index, double* nanoseconds) {
#define IMGOPS_NAME(name, time) #name,
  constexpr const char* kNames[] = {IMGOPS_UNITS(IMGOPS_NAME) nullptr};
  if (kNames[index]) *nanoseconds = cpu::Work().Add(cpu::Unit(index), 1).nanoseconds();
  return kNames[index];
}

// `backend` is "cuda", "cuda64" or one for RunOnCpu. Returns an error message, or null.
IMGOPS_EXPORT const char* imgops_run(const char* backend, int threads, const int64_t* words,
                                     int64_t count, const Buffers* buffers) {
  thread_local std::string message;
  try {
    const std::string name = backend;
    const Call call = Decode(words, count);
    if (name == "cuda" || name == "cuda64") {
      const auto scratch = [&](int64_t) { return buffers->scratch; };
      call.Run(cuda::CudaKernels(/*stream=*/nullptr, scratch, name == "cuda64"), *buffers);
    } else {
      call.RunOnCpu(name, threads, *buffers);
    }
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

// Runs a call on the host build of the CUDA kernels, and adds to `traffic`.
IMGOPS_EXPORT const char* imgops_traffic(cuda::Traffic* traffic, const int64_t* words,
                                         int64_t count, const Buffers* buffers) {
  const cuda::TrafficCounter counter(traffic);
  return imgops_run("cuda", 1, words, count, buffers);
}

// The name of supported instruction set number `index`, or null.
IMGOPS_EXPORT const char* imgops_isa(size_t index) {
  return index < cpu::SupportedIsas().size() ? NameOf(cpu::SupportedIsas()[index]) : nullptr;
}

}  // namespace imgops::testing
