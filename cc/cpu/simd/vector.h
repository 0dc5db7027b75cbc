// Vector types of kVectorBytes.
#pragma once

#include <cstdint>
#include <cstring>

#include "cc/core/scalar.h"
#include "cc/cpu/simd/target.h"

IMGOPS_ISA_BEGIN

constexpr char kName[] = IMGOPS_TEXT(IMGOPS_ISA);
constexpr int kVectorBytes = IMGOPS_ISA_BYTES;

template <class T>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kVectorBytes)));
};
template <class T>
using Vector = typename VectorOf<T>::Type;
using Bytes = Vector<uint8_t>;
using Floats = Vector<float>;
// The bits of as many half-precision values as there are Floats.
typedef uint16_t Halves __attribute__((vector_size(kVectorBytes / 2)));

template <class V = Bytes>
IMGOPS_INLINE V Load(const void* address) {
  V value;
  memcpy(&value, address, sizeof value);
  return value;
}

template <class V>
IMGOPS_INLINE void Store(void* address, V value) {
  memcpy(address, &value, sizeof value);
}

IMGOPS_ISA_END
