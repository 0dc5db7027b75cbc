// Lets one definition serve the CPU kernels and the CUDA kernels.
#pragma once

#ifdef __CUDACC__
#define IMGOPS_INLINE __host__ __device__ __forceinline__
#define IMGOPS_OUTLINE __host__ __device__ __noinline__
#else
#define IMGOPS_INLINE inline __attribute__((always_inline))
#define IMGOPS_OUTLINE __attribute__((noinline))
#endif

#ifdef __CUDA_ARCH__
#define IMGOPS_UNROLL _Pragma("unroll")
#define IMGOPS_NO_UNROLL _Pragma("unroll 1")
#define IMGOPS_DIRECTIVE(text) _Pragma(#text)
#define IMGOPS_UNROLL_BY(count) IMGOPS_DIRECTIVE(unroll count)
#else
#define IMGOPS_UNROLL
#define IMGOPS_NO_UNROLL
#define IMGOPS_UNROLL_BY(count)
#endif

#define IMGOPS_EXPORT extern "C" __attribute__((visibility("default")))

namespace imgops {

template <class T>
IMGOPS_INLINE constexpr T Min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
IMGOPS_INLINE constexpr T Max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
IMGOPS_INLINE constexpr T Clamp(T value, T low, T high) {
  return Min(Max(value, low), high);
}

template <class T>
IMGOPS_INLINE constexpr T CeilDiv(T a, T b) {
  return (a + b - 1) / b;
}

}  // namespace imgops
