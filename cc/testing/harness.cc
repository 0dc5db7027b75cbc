// The C entry points that tests/support/harness.py calls.
#include <string>
#include <utility>

#include "cc/cpu/cpu_kernels.h"
#include "cc/cuda/cuda_kernels.h"
#include "cc/testing/call.h"
#include "cc/testing/operation_call.h"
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

// Gives memory on the backend's device: for an output, or with a rank of -1 for scratch.
using Allocate = void* (*)(int64_t bytes, int scalar, int rank, const int64_t* shape);

// `backend` is "cuda", "cuda64" or one for VisitCpu. Returns an error message, or null.
template <class Body>
const char* OnBackend(const std::string& backend, int threads, Allocate allocate,
                      const Body& body) {
  thread_local std::string message;
  try {
    const auto scratch = [&](int64_t bytes) { return allocate(bytes, 0, -1, nullptr); };
    if (backend == "cuda" || backend == "cuda64") {
      body(cuda::CudaKernels(/*stream=*/nullptr, scratch, backend == "cuda64"));
    } else {
      VisitCpu(backend, threads, body);
    }
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

IMGOPS_EXPORT const char* imgops_run(const char* backend, int threads, const int64_t* words,
                                     int64_t count, const Buffers* buffers, Allocate allocate) {
  return OnBackend(backend, threads, allocate,
                   [&](const Kernels& kernels) { Decode(words, count).Run(kernels, *buffers); });
}

// For each input, `words` has its address, scalar, parts, rank and shape.
IMGOPS_EXPORT const char* imgops_run_op(const char* backend, int threads, const char* attributes,
                                        const int64_t* words, int64_t count, Allocate allocate) {
  std::vector<Tensor> inputs;
  for (const int64_t* own = words; own < words + count; own += 4 + own[3]) {
    inputs.push_back({reinterpret_cast<const void*>(own[0]),
                      {Scalar(own[1]), int(own[2])},
                      Shape(own + 4, own + 4 + own[3])});
  }
  const auto output = [&](const Shape& shape, Element element) {
    return allocate(Product(shape) * element.bytes(), int(element.scalar), shape.size(),
                    shape.data());
  };
  return OnBackend(backend, threads, allocate, [&](const Kernels& kernels) {
    OperationCall(attributes, inputs, kernels, output).Run();
  });
}

// The name of supported instruction set number `index`, or null.
IMGOPS_EXPORT const char* imgops_isa(size_t index) {
  return index < cpu::SupportedIsas().size() ? NameOf(cpu::SupportedIsas()[index]) : nullptr;
}

}  // namespace imgops::testing
