// What an op needs from the framework that runs it: TensorFlow, XLA, or XLA's compiler.
#pragma once

#include <string>
#include <vector>

#include "cc/core/kernels.h"

namespace imgops {

class Attributes {
 public:
  virtual ~Attributes() = default;
  virtual bool Flag(const char* name) const = 0;
  virtual int64_t Integer(const char* name) const = 0;
  virtual Shape Integers(const char* name) const = 0;
  virtual std::string Word(const char* name) const = 0;
  virtual std::vector<std::string> Words(const char* name) const = 0;
};

// One execution of an op. Inputs are numbered as in cc/ops/op_definitions.cc.
class Invocation {
 public:
  virtual ~Invocation() = default;

  virtual const Kernels& kernels() const = 0;
  virtual Shape shape(int index) const = 0;
  virtual Element element(int index = 0) const = 0;
  // The values of an input that the host reads.
  virtual Shape Sizes(const char* name, int index) const = 0;
  virtual std::vector<float> Factors(const char* name, int index) const = 0;

  // Gives the next output, or null if it is empty.
  virtual void* Output(const Shape& shape, Element element) const = 0;
  // An output like input 0, in that input's memory if it can be had, or if `always`.
  virtual void* OutputOverInput(bool /*always*/) const { return Output(shape(0)); }
  // Says that the first axis is no batch of independent items.
  virtual void MixesFirstAxis() const {}
  // Says that this input has the batch of input 0.
  virtual void SharesBatch(int /*index*/) const {}
  // Says that the outputs from here on have no batch, but are sums over it.
  virtual void SumsOverBatch() const {}

  void* Output(const Shape& shape) const { return Output(shape, element()); }
  const void* Data(int index, Element expected) const {
    Require(element(index) == expected, "input ", index, " has the wrong dtype");
    return address(index);
  }
  const void* Data(int index) const { return Data(index, element()); }
  // One element, or null for zero.
  const void* FillValue(int index) const {
    Require(shape(index).size() <= 1 && Product(shape(index)) <= 1,
            "constant_value must be a scalar or have shape [1], got shape ", shape(index));
    return Product(shape(index)) ? Data(index) : nullptr;
  }
  const float* Floats(int index) const {
    return static_cast<const float*>(Data(index, {Scalar::kFloat}));
  }
  const int64_t* Int64s(int index) const {
    return static_cast<const int64_t*>(Data(index, {Scalar::kUint64}));
  }

 private:
  virtual const void* address(int index) const = 0;
};

}  // namespace imgops
