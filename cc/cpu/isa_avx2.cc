// The inner loops for AVX2.
#ifdef __x86_64__
#include <immintrin.h>

#include "cc/cpu/isa_target.h"

IMGOPS_BEGIN_TARGET("avx2,f16c")
namespace imgops::cpu::avx2 {
namespace {

constexpr char kName[] = "avx2";
constexpr int kVectorBytes = 32;
constexpr bool kHasShuffle = true;
#include "cc/cpu/vector.inc"

// The instruction cannot cross the middle of a vector, so each half is shuffled on its own.
IMGOPS_INLINE Bytes Shuffle(Bytes kept, Bytes from, Bytes permutation) {
  const __m256i values = (__m256i)from, index = (__m256i)permutation;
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

#include "cc/cpu/unmasked.inc"

}  // namespace

#include "cc/cpu/isa_loops.inc"

}  // namespace imgops::cpu::avx2
IMGOPS_END_TARGET
#endif
