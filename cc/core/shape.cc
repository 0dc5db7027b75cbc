#include "cc/core/shape.h"

#include <algorithm>

namespace imgops {

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  stream << '[';
  for (size_t i = 0; i < shape.size(); ++i) stream << (i ? ", " : "") << shape[i];
  return stream << ']';
}

void RequireWithin(const char* name, const Shape& values, int64_t low, int64_t high) {
  for (int64_t value : values) {
    Require(low <= value && value <= high, name, " must be between ", low, " and ", high, ", got ",
            values);
  }
}

void RequireSizeLimit(const char* name, const Shape& shape) {
  int64_t elements = 1;
  for (int64_t size : shape) {
    if (size < 2) continue;
    Require(size <= kMaxElements / elements, name, " of shape ", shape,
            " is over the limit of 2^40 elements");
    elements *= size;
  }
}

void RequireShape(const char* name, const Shape& shape, const Shape& expected) {
  const auto compatible = [](int64_t a, int64_t b) {
    return a == b || a == kUnknown || b == kUnknown;
  };
  Require(std::equal(shape.begin(), shape.end(), expected.begin(), expected.end(), compatible),
          name, " must have shape ", expected, ", got ", shape);
}

int64_t Product(const Shape& shape, size_t begin, size_t end) {
  int64_t product = 1;
  for (size_t i = begin; i < std::min(end, shape.size()); ++i) {
    if (shape[i] == kUnknown) return kUnknown;
    product *= shape[i];
  }
  return product;
}

}  // namespace imgops
