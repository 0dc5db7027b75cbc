// The primitives of bytes.h for AVX-512. Shuffle needs byte permutes (Ice Lake, Zen 4 and later).
#pragma once

#include <immintrin.h>

#include "cc/cpu/simd/x86_fma.h"

IMGOPS_ISA_BEGIN

constexpr bool kHasShuffle = true;

template <bool kWords>
IMGOPS_INLINE Bytes Shuffle(Bytes kept, Bytes from, Bytes permutation) {
  const __m512i index = (__m512i)permutation;
  const __mmask64 taken = _mm512_testn_epi8_mask(index, _mm512_set1_epi8(kKeepByte));
  return (Bytes)_mm512_mask_permutexvar_epi8((__m512i)kept, taken, index, (__m512i)from);
}

IMGOPS_INLINE Floats WidenHalves(Halves halves) {
  return (Floats)_mm512_maskz_cvtph_ps(0xffff, (__m256i)halves);
}

IMGOPS_INLINE Halves NarrowHalves(Floats values) {
  return (Halves)_mm512_maskz_cvtps_ph(0xffff, (__m512)values, _MM_FROUND_TO_NEAREST_INT);
}

IMGOPS_INLINE Vector<uint32_t> WidenWords(Halves words) {
  return (Vector<uint32_t>)_mm512_maskz_cvtepu16_epi32(0xffff, (__m256i)words);
}

template <class V>
IMGOPS_INLINE V LoadPart(const char* address, int64_t bytes, int64_t skipped = 0) {
  const uint64_t mask = _bzhi_u64(~uint64_t{0}, bytes) ^ _bzhi_u64(~uint64_t{0}, skipped);
  if constexpr (sizeof(V) == kVectorBytes) return (V)_mm512_maskz_loadu_epi8(mask, address);
  const __m256i values = _mm256_maskz_loadu_epi8(mask, address);
  if constexpr (sizeof(V) < kVectorBytes) return Load<V>(&values);
}

template <class V>
IMGOPS_INLINE void StorePart(char* address, V value, int64_t bytes) {
  const uint64_t mask = _bzhi_u64(~uint64_t{0}, bytes);
  if constexpr (sizeof(V) == 64) _mm512_mask_storeu_epi8(address, mask, (__m512i)value);
  if constexpr (sizeof(V) == 32) _mm256_mask_storeu_epi8(address, mask, (__m256i)value);
  if constexpr (sizeof(V) == 16) _mm_mask_storeu_epi8(address, mask, (__m128i)value);
}

IMGOPS_INLINE void CopyPart(char* to, const char* from, int64_t bytes) {
  StorePart(to, LoadPart<Bytes>(from, bytes), bytes);
}

IMGOPS_INLINE void StoreStreaming(char* address, Bytes value) {
  _mm512_stream_si512(reinterpret_cast<__m512i*>(address), (__m512i)value);
}
IMGOPS_INLINE void EndStreaming() { _mm_sfence(); }

IMGOPS_ISA_END
