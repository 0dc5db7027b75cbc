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

// Draws only as many digits as T holds, since rounding could otherwise reach 1.
template <class T>
IMGOPS_INLINE Accumulator<T> UniformNoise(uint64_t bits) {
  using Wide = Accumulator<T>;
  using Digits = std::conditional_t<std::is_same_v<T, double>, int64_t, int32_t>;
  constexpr int kDigits = std::is_same_v<T, BFloat16> ? 9
                          : std::is_same_v<T, Half>   ? 12
                          : std::is_same_v<T, float>  ? 25
                                                      : 54;
  constexpr int kBits = 8 * sizeof(Digits);
  const Digits digits = static_cast<Digits>(bits >> (64 - kBits)) >> (kBits - kDigits);
  return static_cast<Wide>(digits) / static_cast<Wide>(int64_t{1} << (kDigits - 1));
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
    if (noise == Noise::kUniform) return Narrow<T>(UniformNoise<T>(Mix(key, position)));
    if (noise == Noise::kGaussian) return GaussianNoise<T>(Mix(key, position));
  }
  return T{};
}

}  // namespace imgops
