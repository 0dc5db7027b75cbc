// The instructions of a warp on matrices of half precision, and their emulation on the host.
//
// Of an 8x8 matrix, lane 4r + c holds columns 2c and 2c + 1 of row r, as one word.
#pragma once

#include <cmath>

#include "cc/cuda/launch.h"

namespace imgops::cuda {

#ifdef __CUDACC__

IMGOPS_DEVICE float Exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

template <class T>
IMGOPS_DEVICE uint32_t Pair(float low, float high) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

IMGOPS_DEVICE uint32_t Transposed(uint32_t matrix) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(matrix));
  return matrix;
}

// Adds the product of 16x16 `a` and 16x8 `b` to `c`.
template <class T>
IMGOPS_DEVICE void MultiplyAdd(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define IMGOPS_MMA(type)                                                    \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
               ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])             \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, Half>) {
    IMGOPS_MMA("f16");
  } else {
    IMGOPS_MMA("bf16");
  }
#undef IMGOPS_MMA
}

#else

inline float Exp2(float x) { return exp2f(x); }

template <class T>
uint32_t Pair(float low, float high) {
  return Narrow<T>(low).bits | uint32_t{Narrow<T>(high).bits} << 16;
}

inline uint16_t Item(uint32_t pair, int index) { return pair >> index % 2 * 16; }

inline uint32_t Transposed(uint32_t matrix) {
  const Fibers::Words* const all = Fibers::Get().Exchange({matrix});
  const int lane = Thread() % kWarpThreads;
  const auto at = [&](int row) { return uint32_t{Item(all[4 * row + lane / 8][0], lane / 4)}; };
  return at(lane % 4 * 2) | at(lane % 4 * 2 + 1) << 16;
}

template <class T>
void MultiplyAdd(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  const Fibers::Words* const all = Fibers::Get().Exchange({a[0], a[1], a[2], a[3], b0, b1});
  const int lane = Thread() % kWarpThreads;
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < 16; ++k) {
      const uint32_t left = all[lane / 4 * 4 + k % 8 / 2][i / 2 + k / 8 * 2];
      const uint32_t right = all[(lane % 4 * 2 + i % 2) * 4 + k % 8 / 2][4 + k / 8];
      c[i] += Widen(T{Item(left, k)}) * Widen(T{Item(right, k)});
    }
  }
}

#endif

}  // namespace imgops::cuda
