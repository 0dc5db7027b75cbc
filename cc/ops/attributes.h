// Reads each op's attributes into the core's terms, for shape functions and kernels alike.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cc/core/glimpse.h"
#include "cc/core/pad.h"
#include "cc/core/patches.h"
#include "cc/core/resize.h"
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

template <class T, class Context>
T Attribute(Context* context, const char* name) {
  T value{};
  Check(context->GetAttr(name, &value));
  return value;
}

template <class Context>
void ReadSpec(Context* c, PadSpec* spec) {
  for (const std::string& mode : Attribute<std::vector<std::string>>(c, "modes")) {
    spec->modes.push_back(ParsePadMode(mode));
  }
  spec->contiguous = Attribute<bool>(c, "contiguous");
  spec->strict = Attribute<bool>(c, "strict");
  spec->channels_last = Attribute<bool>(c, "channels_last");
}

template <class Context>
void ReadSpec(Context* c, ResizeSpec* spec) {
  *spec = {ParseSampling(Attribute<std::string>(c, "sampling")),
           Attribute<bool>(c, "channels_last")};
}

template <class Context>
void ReadSpec(Context* c, PatchSpec* spec) {
  *spec = {Attribute<Shape>(c, "ksizes"),    Attribute<Shape>(c, "strides"),
           Attribute<Shape>(c, "dilations"), Attribute<Shape>(c, "pads"),
           Attribute<bool>(c, "same"),       Attribute<bool>(c, "channels_last")};
}

template <class Context>
void ReadSpec(Context* c, GlimpseSpec* spec) {
  *spec = {Attribute<Shape>(c, "size"),        Attribute<Shape>(c, "derivative"),
           Attribute<bool>(c, "centered"),     Attribute<bool>(c, "normalized"),
           Attribute<bool>(c, "bilinear"),     ParseNoise(Attribute<std::string>(c, "noise")),
           Attribute<bool>(c, "channels_last")};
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
