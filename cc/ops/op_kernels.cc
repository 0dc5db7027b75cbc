// Runs the core's operations on TensorFlow's tensors, thread pool and CUDA stream.
#include <memory>
#include <utility>

#include "cc/cpu/cpu_kernels.h"
#include "cc/ops/bridge.h"
#include "cc/ops/result_allocator.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/platform/threadpool.h"

#ifdef IMGOPS_WITH_CUDA
#include "cc/cuda/cuda_kernels.h"
#include "xla/stream_executor/stream.h"
#endif

namespace imgops::ops {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;

class IntraOpPool final : public cpu::ThreadPool {
 public:
  explicit IntraOpPool(OpKernelContext* context)
      : workers_(*context->device()->tensorflow_cpu_worker_threads()) {}
  int size() const override { return workers_.num_threads; }
  void Schedule(std::function<void()> task) const override {
    workers_.workers->Schedule(std::move(task));
  }

 private:
  const tensorflow::DeviceBase::CpuWorkerThreads& workers_;
};

class OpInvocation final : public Invocation {
 public:
  OpInvocation(OpKernelContext* context, const Kernels& kernels)
      : context_(context), kernels_(kernels) {}

  const Kernels& kernels() const override { return kernels_; }
  Shape shape(int index) const override { return ShapeOf(context_->input(index).shape()); }
  Element element(int index) const override { return ElementOf(context_->input(index).dtype()); }
  Shape Sizes(const char* name, int index) const override {
    return ReadVector<int64_t>(name, context_->input(index));
  }
  std::vector<float> Factors(const char* name, int index) const override {
    return ReadVector<float>(name, context_->input(index));
  }

  void* Output(const Shape& shape, Element element) const override {
    const int index = outputs_++;
    tensorflow::TensorShape checked;
    Check(tensorflow::TensorShape::BuildTensorShape(shape, &checked));
    tensorflow::Allocator* const usual =
        context_->device()->GetAllocator(context_->output_alloc_attr(index));
    if (auto* own = ResultAllocator(usual, checked.num_elements() * element.bytes())) {
      const Tensor output(own, context_->expected_output_dtype(index), checked);
      if (!output.IsInitialized()) throw std::bad_alloc();
      context_->set_output(index, output);
      return output.data();
    }
    Tensor* output = nullptr;
    Check(context_->allocate_output(index, checked, &output));
    return AddressOf(*output);
  }

  void* OutputOverInput(bool always) const override {
    const Tensor& input = context_->input(0);
    if (always) {
      context_->set_output(0, input);
      return AddressOf(input);
    }
    Tensor* output = nullptr;
    Check(context_->forward_input_or_allocate_output({0}, 0, input.shape(), &output));
    return AddressOf(*output);
  }

 private:
  static void* AddressOf(const Tensor& tensor) {
    return tensor.NumElements() > 0 ? tensor.data() : nullptr;
  }
  const void* address(int index) const override { return context_->input(index).data(); }

  OpKernelContext* context_;
  const Kernels& kernels_;
  mutable int outputs_ = 0;
};

void RunOnHost(const Operation& operation, OpKernelContext* context) {
  operation(OpInvocation(context, cpu::CpuKernels(IntraOpPool(context), cpu::ChosenIsa())));
}

#ifdef IMGOPS_WITH_CUDA
void RunOnGpu(const Operation& operation, OpKernelContext* context) {
  void* stream = context->op_device_context()->stream()->platform_specific_handle().stream;
  Tensor scratch;
  const auto allocate = [&](int64_t bytes) {
    Check(context->allocate_temp(tensorflow::DT_UINT8, {bytes}, &scratch));
    return scratch.data();
  };
  operation(OpInvocation(context, cuda::CudaKernels(stream, allocate)));
}
#endif

template <void (*kRun)(const Operation&, OpKernelContext*)>
class Op final : public tensorflow::OpKernel {
 public:
  explicit Op(tensorflow::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, Guard([&] {
                     operation_ = FindOperation(type_string()).bind(NodeAttributes(context));
                   }));
  }

  void Compute(OpKernelContext* context) override {
    OP_REQUIRES_OK(context, Guard([&] { kRun(operation_, context); }));
  }

  static void Register(tensorflow::KernelDefBuilder& kernel) {
    tensorflow::kernel_factory::OpKernelRegistrar(
        kernel.Build(), "imgops::Op",
        [](tensorflow::OpKernelConstruction* context) -> OpKernel* { return new Op(context); });
  }

 private:
  Operation operation_;
};

[[maybe_unused]] const bool registered = [] {
  using namespace tensorflow;
  for (const OperationKind& kind : OperationKinds()) {
    Op<RunOnHost>::Register(KernelDefBuilder(kind.name).Device(DEVICE_CPU));
#ifdef IMGOPS_WITH_CUDA
    // TensorFlow keeps a GPU's int32 tensors on the host, so those take the CPU's kernels.
    KernelDefBuilder on_device(kind.name), int32(kind.name);
    for (const char* name : kind.sizes) on_device.HostMemory(name), int32.HostMemory(name);
    for (const char* name : kind.tensors) int32.HostMemory(name);
    Op<RunOnHost>::Register(int32.Device(DEVICE_GPU).TypeConstraint("T", DT_INT32));
    Op<RunOnGpu>::Register(
        on_device.Device(DEVICE_GPU)
            .TypeConstraint("T", {DT_BOOL, DT_INT8, DT_INT16, DT_INT64, DT_UINT8, DT_UINT16,
                                  DT_UINT32, DT_UINT64, DT_HALF, DT_BFLOAT16, DT_FLOAT, DT_DOUBLE,
                                  DT_COMPLEX64, DT_COMPLEX128}));
#endif
  }
  return true;
}();

}  // namespace

// For `python -m tf_imgops`. Null if TF_IMGOPS_ISA names none that this processor has.
IMGOPS_EXPORT const char* imgops_instruction_set() {
  const char* name = nullptr;
  Guard([&] { name = cpu::NameOf(cpu::ChosenIsa()); }).IgnoreError();
  return name;
}

}  // namespace imgops::ops
