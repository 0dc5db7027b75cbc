// The C entry points that tests/support/harness.py calls.
#include <string>
#include <utility>

#include "cc/cuda/cuda_kernels.h"
#include "cc/testing/cpu_backend.h"
#include "cc/testing/operation_call.h"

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

// Gives memory on the backend's device: for an output, or with a rank of -1 for scratch.
using Allocate = void* (*)(int64_t bytes, int scalar, int rank, const int64_t* shape);

// `backend` is "cuda", "cuda64" or one for VisitCpu. Returns an error message, or null.
IMGOPS_EXPORT const char* imgops_run_op(const char* backend, int threads, const char* attributes,
                                        const int64_t* words, int64_t count, Allocate allocate) {
  const auto scratch = [&](int64_t bytes) { return allocate(bytes, 0, -1, nullptr); };
  const auto output = [&](const Shape& shape, Element element) {
    return allocate(Product(shape) * element.bytes(), int(element.scalar), shape.size(),
                    shape.data());
  };
  const auto run = [&](const Kernels& kernels) {
    OperationCall(attributes, ReadTensors(Shape(words, words + count)), kernels, output).Run();
  };
  thread_local std::string message;
  try {
    if (const std::string name = backend; name == "cuda" || name == "cuda64") {
      run(cuda::CudaKernels(/*stream=*/nullptr, scratch, name == "cuda64"));
    } else {
      VisitCpu(name, threads, run);
    }
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

// The name of supported instruction set number `index`, or null.
IMGOPS_EXPORT const char* imgops_isa(size_t index) {
  return index < cpu::SupportedIsas().size() ? NameOf(cpu::SupportedIsas()[index]) : nullptr;
}

}  // namespace imgops::testing
