// The C entry points that tests/support/harness.py calls.
#include <string>

#include "cc/cpu/cpu_kernels.h"
#include "cc/cuda/cuda_kernels.h"
#include "cc/cuda/traffic.h"
#include "cc/testing/call.h"
#include "cc/testing/thread_per_task.h"

namespace imgops::testing {
namespace {

// Stands in for the loops, and notes how they were told to work.
thread_local std::string noted_plan;
void NotePlan(const cpu::RowBatch& batch) {
  const cpu::RowPlan& plan = batch.plan;
  noted_plan = plan.transpose ? "transpose" : plan.shuffles.steps.empty() ? "runs" : "shuffles";
}

}  // namespace

// How a processor with shuffles of `vector_bytes` would run a call of Gather or Sum.
IMGOPS_EXPORT const char* imgops_plan(int vector_bytes, const int64_t* words, int64_t count,
                                      const Buffers* buffers) {
  cpu::Isa spy{};
  spy.shuffle_bytes = vector_bytes;
  spy.stream_bytes = [](char*, const char*, int64_t) {};
  spy.move_rows = [](const cpu::RowBatch& batch, const char*) { NotePlan(batch); };
  spy.sum_rows = [](const cpu::RowBatch& batch, Scalar) {
    NotePlan(batch);
    noted_plan += " that add";
  };
  spy.move_lines = [](const cpu::Lines&, int, const char*, const char*, char*) {
    noted_plan = "lines";
  };
  spy.sum_sweep = [](const cpu::Sweep&, int64_t, int64_t, Scalar, const void*, Blending, void*) {
    noted_plan = "lines that add";
  };
  Decode(words, count).Run(cpu::CpuKernels(ThreadPerTask(1), spy), *buffers);
  return noted_plan.c_str();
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
  return index < cpu::SupportedIsas().size() ? cpu::SupportedIsas()[index]->name : nullptr;
}

}  // namespace imgops::testing
