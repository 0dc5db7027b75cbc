// The inner loops for AVX-512 with byte permutes (Ice Lake, Zen 4 and later).
#ifdef __x86_64__
#include <immintrin.h>

#include "cc/cpu/isa_target.h"

IMGOPS_BEGIN_TARGET("avx512f,avx512bw,avx512vl,avx512vbmi,bmi2")
namespace imgops::cpu::avx512 {
namespace {

constexpr char kName[] = "avx512";
constexpr int kVectorBytes = 64;
constexpr bool kHasShuffle = true;
#include "cc/cpu/vector.inc"

IMGOPS_INLINE Bytes Shuffle(Bytes kept, Bytes from, Bytes permutation) {
  const __m512i index = (__m512i)permutation;
  const __mmask64 taken = _mm512_testn_epi8_mask(index, _mm512_set1_epi8(kKeepByte));
  return (Bytes)_mm512_mask_permutexvar_epi8((__m512i)kept, taken, index, (__m512i)from);
}

IMGOPS_INLINE Floats WidenHalves(const char* address) {
  const __m256i halves = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(address));
  return (Floats)_mm512_maskz_cvtph_ps(0xffff, halves);
}

IMGOPS_INLINE void NarrowHalves(Floats values, char* address) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(address),
                      _mm512_maskz_cvtps_ph(0xffff, (__m512)values, _MM_FROUND_TO_NEAREST_INT));
}

IMGOPS_INLINE Vector<uint32_t> WidenWords(const char* address) {
  const __m256i words = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(address));
  return (Vector<uint32_t>)_mm512_maskz_cvtepu16_epi32(0xffff, words);
}

IMGOPS_INLINE Bytes LoadPart(const char* address, int64_t bytes) {
  return (Bytes)_mm512_maskz_loadu_epi8(_bzhi_u64(~uint64_t{0}, bytes), address);
}

IMGOPS_INLINE void StorePart(char* address, Bytes value, int64_t bytes) {
  _mm512_mask_storeu_epi8(address, _bzhi_u64(~uint64_t{0}, bytes), (__m512i)value);
}

IMGOPS_INLINE void CopyPart(char* to, const char* from, int64_t bytes) {
  StorePart(to, LoadPart(from, bytes), bytes);
}

}  // namespace

#include "cc/cpu/isa_loops.inc"

}  // namespace imgops::cpu::avx512
IMGOPS_END_TARGET
#endif
