// Puts TensorFlow's errors, attributes and dtypes into the core's terms.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cc/core/operations.h"
#include "tensorflow/core/framework/tensor.h"

namespace imgops::ops {

// Carries one of TensorFlow's own errors out of a Guard.
inline void Check(const absl::Status& status) {
  if (!status.ok()) throw status;
}

// No exception may reach TensorFlow.
template <class Body>
absl::Status Guard(const Body& body) {
  try {
    body();
    return absl::OkStatus();
  } catch (const absl::Status& status) {
    return status;
  } catch (const std::invalid_argument& error) {
    return absl::InvalidArgumentError(error.what());
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

// For a shape function's context, or a kernel's.
template <class Context>
class NodeAttributes final : public Attributes {
 public:
  explicit NodeAttributes(Context* context) : context_(context) {}
  bool Flag(const char* name) const override { return Get<bool>(name); }
  int64_t Integer(const char* name) const override { return Get<int64_t>(name); }
  Shape Integers(const char* name) const override { return Get<Shape>(name); }
  std::string Word(const char* name) const override { return Get<std::string>(name); }
  std::vector<std::string> Words(const char* name) const override {
    return Get<std::vector<std::string>>(name);
  }

 private:
  template <class T>
  T Get(const char* name) const {
    T value{};
    Check(context_->GetAttr(name, &value));
    return value;
  }

  Context* context_;
};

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

inline Shape ShapeOf(const tensorflow::TensorShape& shape) {
  const auto dims = shape.dim_sizes();
  return Shape(dims.begin(), dims.end());
}

// The values of a short vector in host memory.
template <class Value>
std::vector<Value> ReadVector(const char* name, const tensorflow::Tensor& tensor) {
  Require(tensor.dims() == 1, name, " must have rank 1, got rank ", tensor.dims());
  const int64_t count = tensor.NumElements();
  Require(count <= 2 * kMaxRank, name, " has too many values: ", count);
  const auto read = [&](const auto* values) { return std::vector<Value>(values, values + count); };
  if constexpr (std::is_floating_point_v<Value>) {
    return read(static_cast<const float*>(tensor.data()));
  } else if (tensor.dtype() == tensorflow::DT_INT32) {
    return read(static_cast<const int32_t*>(tensor.data()));
  } else {
    return read(static_cast<const int64_t*>(tensor.data()));
  }
}

}  // namespace imgops::ops
