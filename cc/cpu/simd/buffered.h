// Loads of less than a vector, for instruction sets without any masks.
#pragma once

#include "cc/cpu/simd/unmasked.h"

IMGOPS_ISA_BEGIN

template <class V>
IMGOPS_INLINE V LoadPart(const char* address, int64_t bytes) {
  char buffer[sizeof(V)] = {};
  CopyPart<sizeof(V) / 2>(buffer, address, bytes);
  return Load<V>(buffer);
}

struct ByteRange {
  int first, end;

  IMGOPS_INLINE Bytes Read(const char* address) const {
    if (end - first == kVectorBytes) return Load(address);
    char buffer[kVectorBytes] = {};
    CopyPart(buffer + first, address + first, end - first);
    return Load(buffer);
  }
};

IMGOPS_INLINE void StoreStreaming(char* address, Bytes value) { Store(address, value); }
IMGOPS_INLINE void EndStreaming() {}

IMGOPS_ISA_END
