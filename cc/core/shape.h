// Shapes, size limits, and the way a bad argument is reported.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace imgops {

// A dimension is kUnknown only during shape inference.
using Shape = std::vector<int64_t>;
constexpr int64_t kUnknown = -1;

// Within these limits no index arithmetic can overflow 64 bits.
constexpr int64_t kMaxArgument = (int64_t{1} << 31) - 1;
constexpr int64_t kMaxElements = int64_t{1} << 40;
constexpr int kMaxRank = 8;

std::ostream& operator<<(std::ostream& stream, const Shape& shape);

// Throws std::invalid_argument, which the op layer turns into InvalidArgumentError.
template <class... Parts>
void Require(bool condition, const Parts&... message) {
  if (condition) return;
  std::ostringstream text;
  (text << ... << message);
  throw std::invalid_argument(text.str());
}

void RequireWithin(const char* name, const Shape& values, int64_t low, int64_t high = kMaxArgument);

// Empty axes count as 1 here, so the limit also bounds every partial product.
void RequireSizeLimit(const char* name, const Shape& shape);

// Unknown dimensions match anything.
void RequireShape(const char* name, const Shape& shape, const Shape& expected);

// The product of shape[begin:end], or kUnknown.
int64_t Product(const Shape& shape, size_t begin = 0, size_t end = SIZE_MAX);

// The position of `value` among `choices`, which follow the order of Enum.
template <class Enum>
Enum ParseChoice(const char* name, const std::string& value,
                 std::initializer_list<const char*> choices) {
  int position = 0;
  for (const char* choice : choices) {
    if (value == choice) return static_cast<Enum>(position);
    ++position;
  }
  throw std::invalid_argument(std::string("unknown ") + name + " '" + value + "'");
}

}  // namespace imgops
