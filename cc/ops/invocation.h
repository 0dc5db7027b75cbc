// Connects an op to TensorFlow's tensors, thread pool and CUDA stream.
#pragma once

#include <cstdlib>
#include <utility>

#include "cc/cpu/cpu_kernels.h"
#include "cc/ops/attributes.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/platform/threadpool.h"

#ifdef IMGOPS_WITH_CUDA
#include "cc/cuda/cuda_kernels.h"
#include "xla/stream_executor/stream.h"
#endif

namespace imgops::ops {

inline Element ElementOf(tensorflow::DataType dtype) {
  switch (dtype) {
    case tensorflow::DT_HALF:
      return {Scalar::kHalf};
    case tensorflow::DT_BFLOAT16:
      return {Scalar::kBFloat16};
    case tensorflow::DT_FLOAT:
      return {Scalar::kFloat};
    case tensorflow::DT_DOUBLE:
      return {Scalar::kDouble};
    case tensorflow::DT_COMPLEX64:
      return {Scalar::kFloat, 2};
    case tensorflow::DT_COMPLEX128:
      return {Scalar::kDouble, 2};
    default:
      const int bytes = tensorflow::DataTypeSize(dtype);
      return {bytes == 1   ? Scalar::kUint8
              : bytes == 2 ? Scalar::kUint16
              : bytes == 4 ? Scalar::kUint32
                           : Scalar::kUint64};
  }
}

inline const cpu::Isa& ChosenIsa() {
  static const char* const name = std::getenv("TF_IMGOPS_ISA");
  static const cpu::Isa& isa = cpu::FindIsa(name ? name : "");
  return isa;
}

class IntraOpPool final : public cpu::ThreadPool {
 public:
  explicit IntraOpPool(tensorflow::OpKernelContext* context)
      : workers_(*context->device()->tensorflow_cpu_worker_threads()) {}
  int size() const override { return workers_.num_threads; }
  void Schedule(std::function<void()> task) const override {
    workers_.workers->Schedule(std::move(task));
  }

 private:
  const tensorflow::DeviceBase::CpuWorkerThreads& workers_;
};

// One execution of an op.
class Invocation {
 public:
  Invocation(tensorflow::OpKernelContext* context, const Kernels& kernels)
      : kernels(kernels), element(ElementOf(context->input(0).dtype())), context_(context) {}

  const Kernels& kernels;
  const Element element;  // of input 0

  const tensorflow::Tensor& tensor(int index) const { return context_->input(index); }
  Shape shape(int index) const {
    const auto dims = tensor(index).shape().dim_sizes();
    return Shape(dims.begin(), dims.end());
  }
  template <class T = void>
  const T* data(int index) const {
    return static_cast<const T*>(tensor(index).data());
  }
  template <class Value = int64_t>
  std::vector<Value> values(const char* name, int index) const {
    return ReadVector<Value>(name, tensor(index));
  }

  // Allocates the output. Returns null if it is empty, which leaves nothing to do.
  void* Output(const Shape& shape) const {
    tensorflow::TensorShape checked;
    Check(tensorflow::TensorShape::BuildTensorShape(shape, &checked));
    tensorflow::Tensor* output = nullptr;
    Check(context_->allocate_output(0, checked, &output));
    return output->NumElements() > 0 ? output->data() : nullptr;
  }

 private:
  tensorflow::OpKernelContext* context_;
};

enum class Memory { kHost, kCuda };

template <class Spec, void (*kRun)(const Spec&, const Invocation&), Memory kMemory>
class Op final : public tensorflow::OpKernel {
 public:
  explicit Op(tensorflow::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, Guard([&] { ReadSpec(context, &spec_); }));
  }

  void Compute(tensorflow::OpKernelContext* context) override {
    OP_REQUIRES_OK(context, Guard([&] { Run(context); }));
  }

 private:
  void Run(tensorflow::OpKernelContext* context) const {
#ifdef IMGOPS_WITH_CUDA
    if constexpr (kMemory == Memory::kCuda) {
      void* stream = context->op_device_context()->stream()->platform_specific_handle().stream;
      return kRun(spec_, Invocation(context, cuda::CudaKernels(stream)));
    }
#endif
    kRun(spec_, Invocation(context, cpu::CpuKernels(IntraOpPool(context), ChosenIsa())));
  }

  Spec spec_;
};

}  // namespace imgops::ops
