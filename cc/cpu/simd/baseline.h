// The primitives of bytes.h for any processor, on the compiler's own 16-byte vectors.
#pragma once

#include "cc/cpu/simd/buffered.h"

IMGOPS_ISA_BEGIN

constexpr bool kHasShuffle = false;

template <bool kWords>
Bytes Shuffle(Bytes kept, Bytes, Bytes) {
  return kept;
}

template <class V>
IMGOPS_INLINE V Fma(V a, V b, V sum) {
  return a * b + sum;
}

IMGOPS_INLINE Floats WidenHalves(Halves halves) {
  Floats values = {};
  for (int i = 0; i < kVectorBytes / 4; ++i) values[i] = Widen(Half{halves[i]});
  return values;
}

Halves NarrowHalves(Floats values) {
  Halves halves = {};
  for (int i = 0; i < kVectorBytes / 4; ++i) halves[i] = Narrow<Half>(values[i]).bits;
  return halves;
}

Vector<uint32_t> WidenWords(Halves words) {
  return __builtin_convertvector(words, Vector<uint32_t>);
}

IMGOPS_ISA_END
