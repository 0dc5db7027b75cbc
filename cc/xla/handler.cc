#include "cc/xla/handler.h"

#include <algorithm>
#include <memory>

#include "cc/core/operations.h"
#include "cc/cpu/cpu_kernels.h"
#include "cc/cuda/cuda_kernels.h"

namespace imgops::ffi {
namespace {

// The arguments of a function of XLA's C interface. Later versions may add fields.
template <class Arguments>
Arguments For(const XLA_FFI_CallFrame& frame) {
  Arguments arguments{};
  arguments.struct_size = sizeof arguments;
  arguments.ctx = frame.ctx;
  return arguments;
}

bool Succeeded(const XLA_FFI_CallFrame& frame, XLA_FFI_Error* error) {
  if (error == nullptr) return true;
  XLA_FFI_Error_Destroy_Args arguments{sizeof arguments, nullptr, error};
  frame.api->XLA_FFI_Error_Destroy(&arguments);
  return false;
}

Element ElementOf(XLA_FFI_DataType dtype) {
  switch (dtype) {
    case XLA_FFI_DataType_PRED:
    case XLA_FFI_DataType_S8:
    case XLA_FFI_DataType_U8:
      return {Scalar::kUint8};
    case XLA_FFI_DataType_S16:
    case XLA_FFI_DataType_U16:
      return {Scalar::kUint16};
    case XLA_FFI_DataType_S32:
    case XLA_FFI_DataType_U32:
      return {Scalar::kUint32};
    case XLA_FFI_DataType_S64:
    case XLA_FFI_DataType_U64:
      return {Scalar::kUint64};
    case XLA_FFI_DataType_F16:
      return {Scalar::kHalf};
    case XLA_FFI_DataType_BF16:
      return {Scalar::kBFloat16};
    case XLA_FFI_DataType_F32:
    case XLA_FFI_DataType_C64:
      return {Scalar::kFloat, 1 + (dtype == XLA_FFI_DataType_C64)};
    case XLA_FFI_DataType_F64:
    case XLA_FFI_DataType_C128:
      return {Scalar::kDouble, 1 + (dtype == XLA_FFI_DataType_C128)};
    default:
      throw std::invalid_argument("XLA's dtype " + std::to_string(dtype) + " is not supported");
  }
}

class Call final : public Attributes, public Invocation {
 public:
  Call(const XLA_FFI_CallFrame& frame, const Kernels& kernels) : frame_(frame), kernels_(kernels) {}

  void Run() const { FindOperation(Word("op")).bind (*this)(*this); }

  bool Flag(const char* name) const override {
    const auto& scalar = Attribute<XLA_FFI_Scalar>(name, XLA_FFI_AttrType_SCALAR);
    Require(scalar.dtype == XLA_FFI_DataType_PRED, "attribute ", name, " must be a bool");
    return *static_cast<const bool*>(scalar.value);
  }
  int64_t Integer(const char* name) const override {
    Require(Integers(name).size() == 1, "attribute ", name, " must have one value");
    return Integers(name)[0];
  }
  Shape Integers(const char* name) const override {
    return Array<int64_t>(name, XLA_FFI_DataType_S64);
  }
  std::string Word(const char* name) const override {
    const auto& text = Attribute<XLA_FFI_ByteSpan>(name, XLA_FFI_AttrType_STRING);
    return {text.ptr, text.len};
  }
  std::vector<std::string> Words(const char* name) const override {
    std::vector<std::string> words;
    const std::string text = Word(name);
    for (size_t begin = 0, end; begin < text.size(); begin = end + 1) {
      end = std::min(text.find(',', begin), text.size());
      words.push_back(text.substr(begin, end - begin));
    }
    return words;
  }

  const Kernels& kernels() const override { return kernels_; }
  Shape shape(int index) const override { return ShapeOf(Operand(index)); }
  Element element(int index) const override { return ElementOf(Operand(index).dtype); }
  Shape Sizes(const char* name, int) const override { return Integers(name); }
  std::vector<float> Factors(const char* name, int) const override {
    return Array<float>(name, XLA_FFI_DataType_F32);
  }

  void* Output(const Shape& shape, Element element) const override {
    Require(results_ < frame_.rets.size, "the call lacks result ", results_);
    const auto& result = *static_cast<const XLA_FFI_Buffer*>(frame_.rets.rets[results_++]);
    RequireShape("the result", ShapeOf(result), shape);
    Require(ElementOf(result.dtype) == element, "the result has the wrong dtype");
    return Product(shape) > 0 ? result.data : nullptr;
  }

 private:
  static Shape ShapeOf(const XLA_FFI_Buffer& buffer) {
    return Shape(buffer.dims, buffer.dims + buffer.rank);
  }
  const XLA_FFI_Buffer& Operand(int index) const {
    Require(index < frame_.args.size, "the call lacks operand ", index);
    return *static_cast<const XLA_FFI_Buffer*>(frame_.args.args[index]);
  }
  const void* address(int index) const override { return Operand(index).data; }

  template <class T>
  const T& Attribute(std::string_view name, XLA_FFI_AttrType type) const {
    const XLA_FFI_Attrs& all = frame_.attrs;
    for (int64_t i = 0; i < all.size; ++i) {
      if (all.types[i] == type && name == std::string_view(all.names[i]->ptr, all.names[i]->len)) {
        return *static_cast<const T*>(all.attrs[i]);
      }
    }
    throw std::invalid_argument("attribute " + std::string(name) +
                                " is missing or of a wrong type");
  }
  template <class T>
  std::vector<T> Array(const char* name, XLA_FFI_DataType dtype) const {
    const auto& array = Attribute<XLA_FFI_Array>(name, XLA_FFI_AttrType_ARRAY);
    Require(array.dtype == dtype, "attribute ", name, " has the wrong dtype");
    const T* const values = static_cast<const T*>(array.data);
    return {values, values + array.size};
  }

  const XLA_FFI_CallFrame& frame_;
  const Kernels& kernels_;
  mutable int results_ = 0;
};

class Pool final : public cpu::ThreadPool {
 public:
  explicit Pool(const XLA_FFI_CallFrame& frame) : frame_(frame) {}

  int size() const override {
    int64_t threads = 1;
    auto arguments = For<XLA_FFI_ThreadPool_NumThreads_Args>(frame_);
    arguments.num_threads = &threads;
    return Succeeded(frame_, frame_.api->XLA_FFI_ThreadPool_NumThreads(&arguments)) ? threads : 1;
  }

  // A helper that never starts is not missed: the caller does its share.
  void Schedule(std::function<void()> task) const override {
    using Task = std::function<void()>;
    auto arguments = For<XLA_FFI_ThreadPool_Schedule_Args>(frame_);
    arguments.task = [](void* data) { (*std::unique_ptr<Task>(static_cast<Task*>(data)))(); };
    Task* const owned = new Task(std::move(task));
    arguments.data = owned;
    if (!Succeeded(frame_, frame_.api->XLA_FFI_ThreadPool_Schedule(&arguments))) delete owned;
  }

 private:
  const XLA_FFI_CallFrame& frame_;
};

// Answers XLA's question for our version, or else runs `body`. No exception may reach XLA.
template <class Body>
XLA_FFI_Error* Handle(XLA_FFI_CallFrame* frame, const Body& body) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    auto* metadata =
        reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)->metadata;
    metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                             XLA_FFI_API_MINOR};
    metadata->traits = 0;
    return nullptr;
  }
  const auto fail = [&](XLA_FFI_Error_Code code, const char* message) {
    XLA_FFI_Error_Create_Args arguments{sizeof arguments, nullptr, message, code};
    return frame->api->XLA_FFI_Error_Create(&arguments);
  };
  try {
    body();
    return nullptr;
  } catch (const std::invalid_argument& error) {
    return fail(XLA_FFI_Error_Code_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return fail(XLA_FFI_Error_Code_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    return fail(XLA_FFI_Error_Code_INTERNAL, error.what());
  }
}

#ifdef IMGOPS_WITH_CUDA
// XLA reuses freed memory in the order of its stream, so this may end before the launches do.
class DeviceMemory {
 public:
  explicit DeviceMemory(const XLA_FFI_CallFrame& frame)
      : frame_(frame), held_(For<XLA_FFI_DeviceMemory_Free_Args>(frame)) {}
  ~DeviceMemory() {
    if (held_.data) Succeeded(frame_, frame_.api->XLA_FFI_DeviceMemory_Free(&held_));
  }

  void* Allocate(int64_t bytes) {
    auto arguments = For<XLA_FFI_DeviceMemory_Allocate_Args>(frame_);
    arguments.size = held_.size = bytes;
    arguments.alignment = 16;
    if (!Succeeded(frame_, frame_.api->XLA_FFI_DeviceMemory_Allocate(&arguments))) {
      throw std::bad_alloc();
    }
    return held_.data = arguments.data;
  }

 private:
  const XLA_FFI_CallFrame& frame_;
  XLA_FFI_DeviceMemory_Free_Args held_;
};
#endif

}  // namespace
}  // namespace imgops::ffi

XLA_FFI_Error* imgops_xla_host(XLA_FFI_CallFrame* frame) {
  using namespace imgops;
  return ffi::Handle(frame, [&] {
    ffi::Call(*frame, cpu::CpuKernels(ffi::Pool(*frame), cpu::ChosenIsa())).Run();
  });
}

#ifdef IMGOPS_WITH_CUDA
XLA_FFI_Error* imgops_xla_cuda(XLA_FFI_CallFrame* frame) {
  using namespace imgops;
  return ffi::Handle(frame, [&] {
    auto arguments = ffi::For<XLA_FFI_Stream_Get_Args>(*frame);
    if (!ffi::Succeeded(*frame, frame->api->XLA_FFI_Stream_Get(&arguments))) {
      throw std::runtime_error("XLA gave no CUDA stream");
    }
    ffi::DeviceMemory memory(*frame);
    const auto allocate = [&](int64_t bytes) { return memory.Allocate(bytes); };
    ffi::Call(*frame, cuda::CudaKernels(arguments.stream, allocate)).Run();
  });
}
#endif
