// Runs any op by its name, as TensorFlow and XLA do, but on plain memory.
#pragma once

#include <functional>
#include <map>
#include <sstream>

#include "cc/core/operations.h"

namespace imgops::testing {

struct Tensor {
  const void* data;
  Element element;
  Shape shape;
};

// For each tensor, `words` has its address counted from `base`, its scalar, parts, rank and shape.
inline std::vector<Tensor> ReadTensors(const Shape& words, uintptr_t base = 0) {
  std::vector<Tensor> tensors;
  for (auto own = words.begin(); own != words.end(); own += 4 + own[3]) {
    tensors.push_back({reinterpret_cast<const void*>(base + own[0]),
                       {Scalar(own[1]), int(own[2])},
                       Shape(own + 4, own + 4 + own[3])});
  }
  return tensors;
}

// As in "op=Imgops>Pad paddings=1,2 strict=0". They include the inputs that the host reads.
class TextAttributes final : public Attributes {
 public:
  explicit TextAttributes(const std::string& text) {
    for (const std::string& pair : Parts<std::string>(text, ' '))
      values_[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
  }

  std::string Word(const char* name) const override {
    if (!values_.count(name)) throw std::runtime_error(std::string("no attribute ") + name);
    return values_.at(name);
  }
  std::vector<std::string> Words(const char* name) const override {
    return Parts<std::string>(Word(name));
  }
  Shape Integers(const char* name) const override { return Parts<int64_t>(Word(name)); }
  std::vector<float> Floats(const char* name) const { return Parts<float>(Word(name)); }
  int64_t Integer(const char* name) const override { return Integers(name).at(0); }
  bool Flag(const char* name) const override { return Integer(name); }

 private:
  template <class T>
  static std::vector<T> Parts(const std::string& text, char separator = ',') {
    std::vector<T> parts;
    std::istringstream stream(text);
    for (std::string part; std::getline(stream, part, separator);)
      std::istringstream(part) >> parts.emplace_back();
    return parts;
  }

  std::map<std::string, std::string> values_;
};

class OperationCall final : public Invocation {
 public:
  using Allocator = std::function<void*(const Shape&, Element)>;

  OperationCall(const std::string& attributes, std::vector<Tensor> inputs, const Kernels& kernels,
                Allocator allocate)
      : attributes_(attributes),
        inputs_(std::move(inputs)),
        kernels_(kernels),
        allocate_(std::move(allocate)) {}

  void Run() const { FindOperation(attributes_.Word("op")).bind(attributes_)(*this); }

  const Kernels& kernels() const override { return kernels_; }
  Shape shape(int index) const override { return inputs_.at(index).shape; }
  Element element(int index) const override { return inputs_.at(index).element; }
  Shape Sizes(const char* name, int) const override { return attributes_.Integers(name); }
  std::vector<float> Factors(const char* name, int) const override {
    return attributes_.Floats(name);
  }
  void* Output(const Shape& shape, Element element) const override {
    void* const data = allocate_(shape, element);
    return Product(shape) > 0 ? data : nullptr;
  }

 private:
  const void* address(int index) const override { return inputs_.at(index).data; }

  const TextAttributes attributes_;
  const std::vector<Tensor> inputs_;
  const Kernels& kernels_;
  const Allocator allocate_;
};

}  // namespace imgops::testing
