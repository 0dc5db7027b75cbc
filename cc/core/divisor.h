// A size that is often divided by. Dividends are never negative.
#pragma once

#include <cstdint>

#include "cc/core/host_device.h"

namespace imgops {

template <class Index>
class Divisor {
 public:
  IMGOPS_INLINE Divisor(int64_t value = 1) : value_(value) {}
  IMGOPS_INLINE operator Index() const { return value_; }
  IMGOPS_INLINE Index Quotient(Index n) const { return value_ == 1 ? n : n / value_; }
  IMGOPS_INLINE Index Remainder(Index n) const { return n < value_ ? n : n % value_; }

 private:
  Index value_;
};

// GPUs have no divide instruction, so this one multiplies by a 33-bit reciprocal
// (Granlund and Montgomery, 1994).
template <>
class Divisor<int32_t> {
 public:
  Divisor(int64_t value = 1) : value_(static_cast<int32_t>(value)) {
    if (value < 1) return;
    while ((int64_t{1} << shift_) < value) ++shift_;
    multiplier_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - value) << 32) / value + 1);
  }
  IMGOPS_INLINE operator int32_t() const { return value_; }
  IMGOPS_INLINE int32_t Quotient(int32_t n) const {
    const uint32_t dividend = static_cast<uint32_t>(n);
#ifdef __CUDA_ARCH__
    const uint32_t high = __umulhi(dividend, multiplier_);
#else
    const uint32_t high = static_cast<uint32_t>(uint64_t{dividend} * multiplier_ >> 32);
#endif
    return static_cast<int32_t>((high + dividend) >> shift_);
  }
  IMGOPS_INLINE int32_t Remainder(int32_t n) const { return n - Quotient(n) * value_; }

 private:
  int32_t value_;
  uint32_t multiplier_ = 0;
  uint32_t shift_ = 0;
};

// Takes the last digit off a number of mixed radix.
template <class Index>
IMGOPS_INLINE Index Split(const Divisor<Index>& radix, Index* number) {
  const Index whole = radix.Quotient(*number), digit = *number - whole * radix;
  *number = whole;
  return digit;
}

}  // namespace imgops
