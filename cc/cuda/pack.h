// Adjacent values that move in one load or store.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cc/core/scalar.h"

namespace imgops::cuda {

template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes) Pack {
  T lane[kLanes];
};

#ifdef __CUDACC__
// The built-in type of a given width. The compiler may split an access through any other.
template <int kBytes>
using Register = std::conditional_t<
    kBytes == 16, uint4,
    std::conditional_t<kBytes == 8, uint2,
                       std::conditional_t<kBytes == 4, uint32_t,
                                          std::conditional_t<kBytes == 2, uint16_t, uint8_t>>>>;

// For memory that no thread of the launch writes.
template <class T>
IMGOPS_INLINE T Load(const T* address) {
#ifdef __CUDA_ARCH__
  return BitCast<T>(__ldg(reinterpret_cast<const Register<sizeof(T)>*>(address)));
#else
  return *address;
#endif
}

template <class T>
IMGOPS_INLINE void Store(T* address, const T& value) {
  *reinterpret_cast<Register<sizeof(T)>*>(address) = BitCast<Register<sizeof(T)>>(value);
}
#else
template <class T>
IMGOPS_INLINE T Load(const T* address) {
  return *address;
}

template <class T>
IMGOPS_INLINE void Store(T* address, const T& value) {
  *address = value;
}
#endif

// Narrow values in whole registers. Otherwise the compiler packs or unpacks them as each arrives,
// and so waits for one load before it starts the next.
template <class T>
using Held = Pack<uint32_t, (sizeof(T) + 3) / 4>;

template <class T>
IMGOPS_INLINE Held<T> Hold(const T& value) {
  if constexpr (sizeof(T) < 4) {
    return {BitCast<std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>(value)};
  } else {
    return BitCast<Held<T>>(value);
  }
}

template <class T>
IMGOPS_INLINE T Release(const Held<T>& held) {
  if constexpr (sizeof(T) < 4) {
    return BitCast<T>(std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>(held.lane[0]));
  } else {
    return BitCast<T>(held);
  }
}

// One variant of a kernel can serve both kinds of half precision, as `uint16_t`.
struct HalfKind {
  bool is_bfloat16;

  template <class T>
  IMGOPS_INLINE auto Widened(T value) const {
    if constexpr (sizeof(T) == 2) {
      return is_bfloat16 ? Widen(BFloat16{value}) : Widen(Half{value});
    } else {
      return value;
    }
  }

  template <class T, class Real>
  IMGOPS_INLINE T Narrowed(Real value) const {
    if constexpr (sizeof(T) == 2) {
      return is_bfloat16 ? Narrow<BFloat16>(value).bits : Narrow<Half>(value).bits;
    } else {
      return value;
    }
  }
};

IMGOPS_INLINE float Fma(float a, float b, float sum) { return fmaf(a, b, sum); }
IMGOPS_INLINE double Fma(double a, double b, double sum) { return fma(a, b, sum); }

inline bool IsAligned(const void* address, int64_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

// Calls `visit(Word{})` with the widest type that both buffers allow and that divides `bytes`.
template <class Visitor>
void VisitWidestWord(int64_t bytes, const void* a, const void* b, Visitor&& visit) {
  const auto fits = [&](auto word) {
    if (bytes % sizeof word || !IsAligned(a, sizeof word) || !IsAligned(b, sizeof word))
      return false;
    visit(word);
    return true;
  };
  fits(Pack<uint64_t, 2>{}) || fits(uint64_t{}) || fits(uint32_t{}) || fits(uint16_t{}) ||
      fits(uint8_t{});
}

// The fill element repeated, or the part of it that word number `word` holds.
template <class Word>
IMGOPS_OUTLINE Word FillWord(const uint8_t* element, int element_bytes, int word) {
  Pack<uint8_t, sizeof(Word)> bytes;
  IMGOPS_UNROLL
  for (unsigned i = 0; i < sizeof(Word); ++i) {
    bytes.lane[i] = element[(word * sizeof(Word) + i) & (element_bytes - 1)];
  }
  return BitCast<Word>(bytes);
}

}  // namespace imgops::cuda
