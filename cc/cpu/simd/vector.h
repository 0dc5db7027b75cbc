// Vector types of kVectorBytes.
#pragma once

#include <cstdint>
#include <cstring>

#include "cc/core/scalar.h"
#include "cc/cpu/isa.h"
#include "cc/cpu/memory.h"
#include "cc/cpu/simd/target.h"

IMGOPS_ISA_BEGIN

constexpr int kVectorBytes = IMGOPS_ISA_BYTES;
#ifdef __x86_64__
constexpr int kVectorRegisters = kVectorBytes == 64 ? 32 : 16;
#else
constexpr int kVectorRegisters = 32;
#endif

template <class T, int kBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));
};
template <class T, int kBytes = kVectorBytes>
using Vector = typename VectorOf<T, kBytes>::Type;
using Bytes = Vector<uint8_t>;
using Floats = Vector<float>;
// The bits of as many half-precision values as there are Floats.
typedef uint16_t Halves __attribute__((vector_size(kVectorBytes / 2)));

template <int kValue>
using Constant = std::integral_constant<int, kValue>;

// Calls `visit` with the constant that equals `value`, or else with the last.
template <int kFirst, int... kOthers, class Visitor>
IMGOPS_INLINE void WithConstant(int64_t value, const Visitor& visit) {
  if constexpr (sizeof...(kOthers) > 0) {
    if (value != kFirst) return WithConstant<kOthers...>(value, visit);
  }
  visit(Constant<kFirst>{});
}

// The same with the largest power of two that is at most `value`, within these bounds.
template <int kMost, int kLeast = 1, class Visitor>
IMGOPS_INLINE void WithPowerOfTwo(int64_t value, const Visitor& visit) {
  if constexpr (kMost > kLeast) {
    if (value < kMost) return WithPowerOfTwo<kMost / 2, kLeast>(value, visit);
  }
  visit(Constant<kMost>{});
}

// The integer that moves a T.
template <class T>
using WordOf =
    std::conditional_t<sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>,
                       std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

template <class V = Bytes>
IMGOPS_INLINE V Load(const void* address) {
  V value;
  memcpy(&value, address, sizeof value);
  return value;
}

// Has a value computed here, and once. GCC would put it off, or load it anew for each use.
template <class V>
IMGOPS_INLINE V InRegister(V value) {
#if defined(__x86_64__) && !defined(IMGOPS_EMULATED)
  if constexpr (std::is_pointer_v<V>) asm("" : "+r"(value));
  if constexpr (!std::is_pointer_v<V>) asm volatile("" : "+v"(value));
#endif
  return value;
}

template <class V>
IMGOPS_INLINE void Store(void* address, V value) {
  memcpy(address, &value, sizeof value);
}

IMGOPS_ISA_END
