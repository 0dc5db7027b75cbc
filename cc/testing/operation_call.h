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

// The attributes, and the inputs that the host reads, are text: "op=Imgops>Pad paddings=1,2
// strict=0".
class OperationCall final : public Attributes, public Invocation {
 public:
  using Allocator = std::function<void*(const Shape&, Element)>;

  OperationCall(const std::string& attributes, std::vector<Tensor> inputs, const Kernels& kernels,
                Allocator allocate)
      : inputs_(std::move(inputs)), kernels_(kernels), allocate_(std::move(allocate)) {
    for (const std::string& pair : Parts<std::string>(attributes, ' ')) {
      attributes_[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
    }
  }

  void Run() const { FindOperation(Word("op")).bind (*this)(*this); }

  std::string Word(const char* name) const override {
    Require(attributes_.count(name), "attribute ", name, " is missing");
    return attributes_.at(name);
  }
  std::vector<std::string> Words(const char* name) const override {
    return Parts<std::string>(Word(name));
  }
  Shape Integers(const char* name) const override { return Parts<int64_t>(Word(name)); }
  int64_t Integer(const char* name) const override { return Integers(name).at(0); }
  bool Flag(const char* name) const override { return Integer(name); }

  const Kernels& kernels() const override { return kernels_; }
  Shape shape(int index) const override { return inputs_.at(index).shape; }
  Element element(int index) const override { return inputs_.at(index).element; }
  Shape Sizes(const char* name, int) const override { return Integers(name); }
  std::vector<float> Factors(const char* name, int) const override {
    return Parts<float>(Word(name));
  }
  void* Output(const Shape& shape, Element element) const override {
    void* const data = allocate_(shape, element);
    return Product(shape) > 0 ? data : nullptr;
  }

 private:
  const void* address(int index) const override { return inputs_.at(index).data; }

  template <class T>
  static std::vector<T> Parts(const std::string& text, char separator = ',') {
    std::vector<T> parts;
    std::istringstream stream(text);
    for (std::string part; std::getline(stream, part, separator);)
      std::istringstream(part) >> parts.emplace_back();
    return parts;
  }

  std::map<std::string, std::string> attributes_;
  std::vector<Tensor> inputs_;
  const Kernels& kernels_;
  Allocator allocate_;
};

}  // namespace imgops::testing
