// Fma for the vectors of every width that AVX2 and AVX-512 have.
#pragma once

#include <immintrin.h>

#include "cc/cpu/simd/vector.h"

IMGOPS_ISA_BEGIN

template <class V>
IMGOPS_INLINE V Fma(V a, V b, V sum) {
  constexpr bool kFloats = sizeof(a[0]) == sizeof(float);
  if constexpr (sizeof(V) == 16 && kFloats) return _mm_fmadd_ps(a, b, sum);
  if constexpr (sizeof(V) == 32 && kFloats) return _mm256_fmadd_ps(a, b, sum);
  if constexpr (sizeof(V) == 64 && kFloats) return _mm512_fmadd_ps(a, b, sum);
  if constexpr (sizeof(V) == 16 && !kFloats) return _mm_fmadd_pd(a, b, sum);
  if constexpr (sizeof(V) == 32 && !kFloats) return _mm256_fmadd_pd(a, b, sum);
  if constexpr (sizeof(V) == 64 && !kFloats) return _mm512_fmadd_pd(a, b, sum);
}

IMGOPS_ISA_END
