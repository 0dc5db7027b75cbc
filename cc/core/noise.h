// Noise as a pure function of a seed and a position, so that no order of work can change it.
#pragma once

#include <cmath>
#include <cstdint>

#include "cc/core/scalar.h"

namespace imgops {

enum class Noise : int32_t { kZero, kUniform, kGaussian };

// The output function of SplitMix64 (Steele, Lea and Flood, 2014).
IMGOPS_INLINE uint64_t Mix(uint64_t state, uint64_t counter) {
  uint64_t z = state + (counter + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

IMGOPS_INLINE uint64_t NoiseKey(const int64_t* seed, int64_t stream) {
  return Mix(Mix(Mix(0, seed[0]), seed[1]), stream);
}

// Of a scalar in a glimpse's plane.
IMGOPS_INLINE uint64_t NoisePosition(uint64_t row, uint64_t column) { return (row << 33) + column; }

// Along a row, in the 32 bits that a vector can multiply. The constants are from Wellons's search
// for hash functions.
IMGOPS_INLINE uint32_t MixColumn(uint64_t row_key, uint32_t column) {
  uint32_t z = static_cast<uint32_t>(row_key) + column * 0x9e3779b9;
  z = (z ^ z >> 16) * 0x21f0aaad + static_cast<uint32_t>(row_key >> 32);
  z = (z ^ z >> 15) * 0x735a2d97;
  return z ^ z >> 15;
}

// `row_key` is `Mix(key, row)`. It draws only the digits that T holds, or rounding could reach 1.
template <class T>
IMGOPS_INLINE Accumulator<T> UniformNoise(uint64_t row_key, uint32_t column) {
  if constexpr (std::is_same_v<T, double>) {
    return (static_cast<int64_t>(Mix(row_key, column)) >> 10) * 0x1p-53;
  } else {
    constexpr int kDigits = std::is_same_v<T, BFloat16> ? 9 : std::is_same_v<T, Half> ? 12 : 25;
    const int32_t digits = static_cast<int32_t>(MixColumn(row_key, column)) >> (32 - kDigits);
    return static_cast<float>(digits) / (1 << (kDigits - 1));
  }
}

// Box and Muller's transform.
template <class T>
IMGOPS_OUTLINE T GaussianNoise(uint64_t bits) {
  const float radius = sqrtf(-2 * logf(static_cast<float>((bits >> 32) + 1) * 0x1p-32f));
  const float half_turns = static_cast<float>(bits & 0xffffff) * 0x1p-23f;
#ifdef __CUDA_ARCH__
  return Narrow<T>(radius * cospif(half_turns));
#else
  return Narrow<T>(radius * cosf(half_turns * 3.14159265f));
#endif
}

template <class T>
IMGOPS_INLINE T DrawNoise(Noise noise, uint64_t key, uint64_t position) {
  if constexpr (!std::is_integral_v<T>) {
    if (noise == Noise::kUniform)
      return Narrow<T>(UniformNoise<T>(Mix(key, position >> 33), position));
    if (noise == Noise::kGaussian) return GaussianNoise<T>(Mix(key, position));
  }
  return T{};
}

}  // namespace imgops
