// Loads of less than a vector, for instruction sets without any masks.
#pragma once

#include "cc/cpu/simd/unmasked.h"

IMGOPS_ISA_BEGIN

template <class V>
IMGOPS_INLINE V LoadPart(const char* address, int64_t bytes, int64_t skipped = 0) {
  char buffer[3 * sizeof(V)] = {};  // as far as GCC can see the copy reach
  CopyPart<sizeof(V)>(buffer + skipped, address + skipped, bytes - skipped);
  return Load<V>(buffer);
}

IMGOPS_INLINE void StoreStreaming(char* address, Bytes value) { Store(address, value); }
IMGOPS_INLINE void EndStreaming() {}

IMGOPS_ISA_END
