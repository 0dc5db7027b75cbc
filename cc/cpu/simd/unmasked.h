// Copies and stores of less than a vector, for instruction sets without byte masks.
#pragma once

#include "cc/cpu/simd/vector.h"

IMGOPS_ISA_BEGIN

// Two pieces that may overlap cover any length under twice their own.
template <int kPiece = kVectorBytes / 2>
IMGOPS_INLINE void CopyPart(char* to, const char* from, int64_t bytes) {
  if (bytes & kPiece) {
    const int64_t rest = bytes & (kPiece - 1);
    memcpy(to, from, kPiece);
    memcpy(to + rest, from + rest, kPiece);
  } else if constexpr (kPiece > 1) {
    CopyPart<kPiece / 2>(to, from, bytes);
  }
}

template <class V>
IMGOPS_INLINE void StorePart(char* address, V value, int64_t bytes) {
  char buffer[sizeof(V)];
  Store(buffer, value);
  CopyPart<sizeof(V) / 2>(address, buffer, bytes);
}

IMGOPS_ISA_END
