// What the fuzzers share: random choices, and the attributes that they have drawn.
#pragma once

#include <random>
#include <sstream>

#include "cc/testing/operation_call.h"

namespace imgops::testing {

class DrawnCall {
 public:
  explicit DrawnCall(uint64_t seed) : random_(seed) {}

  std::string attributes;  // as OperationCall reads them, in which a later value wins

 protected:
  int64_t Between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  bool OneIn(int n) { return random_() % n == 0; }
  template <class T>
  T Among(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  template <class T>
  void Set(const char* name, const std::vector<T>& values) {
    std::ostringstream text;
    for (size_t i = 0; i < values.size(); ++i) text << (i ? "," : "") << values[i];
    attributes += std::string(" ") + name + "=" + text.str();
  }
  void Set(const char* name, int64_t value) { Set(name, Shape{value}); }

  std::mt19937_64 random_;
};

}  // namespace imgops::testing
