// The primitives of bytes.h for NEON, which every 64-bit Arm processor has.
#pragma once

#include <arm_neon.h>

#include "cc/cpu/simd/buffered.h"

IMGOPS_ISA_BEGIN

constexpr bool kHasShuffle = true;

// A table lookup leaves a byte alone if its index is out of range, as kKeepByte is.
template <bool kWords>
IMGOPS_INLINE Bytes Shuffle(Bytes kept, Bytes from, Bytes permutation) {
  return (Bytes)vqtbx1q_u8((uint8x16_t)kept, (uint8x16_t)from, (uint8x16_t)permutation);
}

IMGOPS_INLINE Floats Fma(Floats a, Floats b, Floats sum) {
  return (Floats)vfmaq_f32((float32x4_t)sum, (float32x4_t)a, (float32x4_t)b);
}

IMGOPS_INLINE Vector<double> Fma(Vector<double> a, Vector<double> b, Vector<double> sum) {
  return (Vector<double>)vfmaq_f64((float64x2_t)sum, (float64x2_t)a, (float64x2_t)b);
}

IMGOPS_INLINE Floats WidenHalves(Halves halves) {
  return (Floats)vcvt_f32_f16((float16x4_t)halves);
}

IMGOPS_INLINE Halves NarrowHalves(Floats values) {
  return (Halves)vcvt_f16_f32((float32x4_t)values);
}

IMGOPS_INLINE Vector<uint32_t> WidenWords(Halves words) {
  return (Vector<uint32_t>)vmovl_u16((uint16x4_t)words);
}

IMGOPS_ISA_END
