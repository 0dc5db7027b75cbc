// The C entry points that tests/support/harness.py calls.
#include <string>

#include "cc/cpu/cpu_kernels.h"
#include "cc/cuda/cuda_kernels.h"
#include "cc/testing/call.h"
#include "cc/testing/thread_per_task.h"

namespace imgops::testing {
namespace {

// `words` is: family, pass, scalar, parts, channels_last, then lists that each begin with their
// length: the image's shape and the arguments.
Call Decode(const int64_t* words, int64_t count) {
  Call call{static_cast<Family>(words[0]),
            static_cast<Pass>(words[1]),
            {static_cast<Scalar>(words[2]), static_cast<int>(words[3])},
            words[4] != 0,
            Shape(words + 6, words + 6 + words[5]),
            {}};
  for (const int64_t* list = words + 6 + words[5]; list < words + count; list += 1 + *list) {
    call.arguments.emplace_back(list + 1, list + 1 + *list);
  }
  return call;
}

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
  spy.move_rows = [](const cpu::RowBatch& batch, const char*) { NotePlan(batch); };
  spy.sum_rows = [](const cpu::RowBatch& batch, Scalar) {
    NotePlan(batch);
    noted_plan += " that add";
  };
  noted_plan = "pixel by pixel";
  Decode(words, count).Run(cpu::CpuKernels(ThreadPerTask(1), spy), *buffers);
  return noted_plan.c_str();
}

// `backend` is "cuda", "cuda64" or an instruction set. Returns an error message, or null.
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
      call.Run(cpu::CpuKernels(ThreadPerTask(threads), cpu::FindIsa(name)), *buffers);
    }
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

// The name of supported instruction set number `index`, or null.
IMGOPS_EXPORT const char* imgops_isa(size_t index) {
  return index < cpu::SupportedIsas().size() ? cpu::SupportedIsas()[index]->name : nullptr;
}

}  // namespace imgops::testing
