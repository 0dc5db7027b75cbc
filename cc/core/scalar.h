// The eight scalar types that the kernels are compiled for, and how each is summed.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cc/core/host_device.h"

namespace imgops {

// Signed integers wrap just as unsigned ones do, so they share their kernels.
enum class Scalar { kUint8, kUint16, kUint32, kUint64, kHalf, kBFloat16, kFloat, kDouble };

// A tensor's element. A complex number is two scalars, which the kernels treat as two channels.
struct Element {
  Scalar scalar;
  int parts = 1;

  int scalar_bytes() const {
    constexpr int kBytes[] = {1, 2, 4, 8, 2, 2, 4, 8};
    return kBytes[static_cast<int>(scalar)];
  }
  int bytes() const { return scalar_bytes() * parts; }
  bool is_float() const { return scalar >= Scalar::kHalf; }
  // Of the weights that go with a floating-point element.
  Element real() const { return {Max(scalar, Scalar::kFloat)}; }
  bool operator==(const Element& other) const {
    return scalar == other.scalar && parts == other.parts;
  }
};

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

template <class T>
using Accumulator = std::conditional_t<std::is_class_v<T>, float, T>;

template <class To, class From>
IMGOPS_INLINE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
IMGOPS_INLINE T Widen(T value) {
  return value;
}

IMGOPS_INLINE float Widen(BFloat16 value) { return BitCast<float>(uint32_t{value.bits} << 16); }

// The host conversions have no branches, so that loops over them vectorise.
IMGOPS_INLINE float Widen(Half value) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
#else
  const uint32_t bits = value.bits;
  const int32_t magnitude = bits & 0x7fff;
  const uint32_t subnormal = BitCast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224u << 23 : 112u << 23);
  return BitCast<float>((bits & 0x8000) << 16 | (magnitude < 0x400 ? subnormal : normal));
#endif
}

// Rounds to nearest, ties to even.
template <class T>
IMGOPS_INLINE T Narrow(Accumulator<T> value) {
  return value;
}

template <>
IMGOPS_INLINE BFloat16 Narrow<BFloat16>(float value) {
  const uint32_t bits = BitCast<uint32_t>(value);
  const uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
  return {static_cast<uint16_t>((value != value ? bits | 0x400000 : rounded) >> 16)};
}

template <>
IMGOPS_INLINE Half Narrow<Half>(float value) {
#ifdef __CUDA_ARCH__
  Half narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
#else
  const uint32_t bits = BitCast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffff;
  // Adding one half lines a subnormal's digits up with the end of the mantissa, and rounds them.
  const uint32_t subnormal = BitCast<uint32_t>(BitCast<float>(magnitude) + 0.5f) - (126u << 23);
  const uint32_t normal = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const uint32_t finite = magnitude < (113u << 23) ? subnormal : Min(normal, 0x7c00u);
  const uint32_t nan = 0x7e00 | (magnitude >> 13 & 0x3ff);
  return {static_cast<uint16_t>((bits >> 16 & 0x8000) | (magnitude > 0x7f800000 ? nan : finite))};
#endif
}

// These call `visit(T{})` with the C++ type of `scalar`, if it is of their kind.
template <class Visitor>
void VisitWideFloat(Scalar scalar, Visitor&& visit) {
  if (scalar == Scalar::kFloat) visit(float{});
  if (scalar == Scalar::kDouble) visit(double{});
}

template <class Visitor>
void VisitFloat(Scalar scalar, Visitor&& visit) {
  if (scalar == Scalar::kHalf) visit(Half{});
  if (scalar == Scalar::kBFloat16) visit(BFloat16{});
  VisitWideFloat(scalar, visit);
}

template <class Visitor>
void VisitScalar(Scalar scalar, Visitor&& visit) {
  if (scalar == Scalar::kUint8) visit(uint8_t{});
  if (scalar == Scalar::kUint16) visit(uint16_t{});
  if (scalar == Scalar::kUint32) visit(uint32_t{});
  if (scalar == Scalar::kUint64) visit(uint64_t{});
  VisitFloat(scalar, visit);
}

}  // namespace imgops
