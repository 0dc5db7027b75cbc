// The primitives of bytes.h for AVX2.
#pragma once

#include <immintrin.h>

#include "cc/cpu/simd/unmasked.h"
#include "cc/cpu/simd/x86_fma.h"

IMGOPS_ISA_BEGIN

constexpr bool kHasShuffle = true;

template <bool kWords>
IMGOPS_INLINE Bytes Shuffle(Bytes kept, Bytes from, Bytes permutation) {
  const __m256i values = (__m256i)from, index = (__m256i)permutation;
  if constexpr (kWords) {
    const __m256 picked = _mm256_permutevar8x32_ps((__m256)values, _mm256_srli_epi32(index, 2));
    return (Bytes)_mm256_blendv_ps(picked, (__m256)kept, (__m256)index);
  }
  // A byte shuffle cannot cross the middle of a vector, so each half is shuffled on its own.
  const __m256i low = _mm256_shuffle_epi8(_mm256_permute2x128_si256(values, values, 0x00), index);
  const __m256i high = _mm256_shuffle_epi8(_mm256_permute2x128_si256(values, values, 0x11), index);
  const __m256i picked = _mm256_blendv_epi8(low, high, _mm256_slli_epi16(index, 3));
  return (Bytes)_mm256_blendv_epi8(picked, (__m256i)kept, index);
}

IMGOPS_INLINE Floats WidenHalves(Halves halves) { return (Floats)_mm256_cvtph_ps((__m128i)halves); }

IMGOPS_INLINE Halves NarrowHalves(Floats values) {
  return (Halves)_mm256_cvtps_ph((__m256)values, _MM_FROUND_TO_NEAREST_INT);
}

IMGOPS_INLINE Vector<uint32_t> WidenWords(Halves words) {
  return (Vector<uint32_t>)_mm256_cvtepu16_epi32((__m128i)words);
}

// Going through a buffer would stall, since a load cannot be forwarded from several stores.
template <class V>
IMGOPS_INLINE V LoadPart(const char* address, int64_t bytes, int64_t skipped = 0) {
  const Vector<int32_t> lanes = {0, 1, 2, 3, 4, 5, 6, 7};
  const int32_t words = bytes / 4;
  const __m256i mask = (__m256i)((lanes < words) & (lanes >= int32_t(skipped / 4)));
  auto values = (Vector<int32_t>)_mm256_maskload_epi32(reinterpret_cast<const int*>(address), mask);
  if (bytes % 4) {
    int32_t rest = bytes & 1 ? Load<uint8_t>(address + bytes - 1) : 0;
    if (bytes & 2) rest = rest << 16 | Load<uint16_t>(address + 4 * words);
    values |= (lanes == words) & rest;
  }
  return Load<V>(&values);
}

IMGOPS_INLINE void StoreStreaming(char* address, Bytes value) {
  _mm256_stream_si256(reinterpret_cast<__m256i*>(address), (__m256i)value);
}
IMGOPS_INLINE void EndStreaming() { _mm_sfence(); }

IMGOPS_ISA_END
