// Code between IMGOPS_ISA_BEGIN and IMGOPS_ISA_END is compiled once per instruction set, which a
// file in targets/ chooses by a macro.
//
// A flag such as -mavx2 would also apply to the inline functions of shared headers, and the linker
// might then pick those copies for everyone.
#pragma once

#if defined(IMGOPS_AVX512) || defined(IMGOPS_AVX512F)
#define IMGOPS_ISA avx512
#ifdef IMGOPS_AVX512F
#define IMGOPS_ISA_FEATURES "avx512f,avx512bw,avx512vl,fma,bmi2"
#else
#define IMGOPS_ISA_FEATURES "avx512f,avx512bw,avx512vl,avx512vbmi,fma,bmi2"
#endif
#define IMGOPS_ISA_PRIMITIVES "cc/cpu/simd/avx512.h"
#define IMGOPS_ISA_BYTES 64
#elif defined(IMGOPS_AVX2)
#define IMGOPS_ISA avx2
#define IMGOPS_ISA_FEATURES "avx2,f16c,fma"
#define IMGOPS_ISA_PRIMITIVES "cc/cpu/simd/avx2.h"
#define IMGOPS_ISA_BYTES 32
#elif defined(IMGOPS_NEON)
#define IMGOPS_ISA neon
#define IMGOPS_ISA_PRIMITIVES "cc/cpu/simd/neon.h"
#define IMGOPS_ISA_BYTES 16
#else
#define IMGOPS_ISA baseline
#define IMGOPS_ISA_PRIMITIVES "cc/cpu/simd/baseline.h"
#define IMGOPS_ISA_BYTES 16
#endif

#define IMGOPS_QUOTE(text) #text
#define IMGOPS_TEXT(macro) IMGOPS_QUOTE(macro)
#define IMGOPS_PRAGMA(text) _Pragma(IMGOPS_TEXT(text))
#define IMGOPS_INLINED __attribute__((always_inline))  // for a lambda
// For loops over arrays of vectors, which stay in registers only if every index is a constant.
#define IMGOPS_UNROLL_ALL _Pragma("GCC unroll 16")

#if !defined(IMGOPS_ISA_FEATURES) || defined(IMGOPS_EMULATED)
#define IMGOPS_PUSH_TARGET
#define IMGOPS_POP_TARGET
#elif defined(__clang__)
#define IMGOPS_PUSH_TARGET \
  IMGOPS_PRAGMA(           \
      clang attribute push(__attribute__((target(IMGOPS_ISA_FEATURES))), apply_to = function))
#define IMGOPS_POP_TARGET IMGOPS_PRAGMA(clang attribute pop)
#else
#define IMGOPS_PUSH_TARGET \
  IMGOPS_PRAGMA(GCC push_options) IMGOPS_PRAGMA(GCC target(IMGOPS_ISA_FEATURES))
#define IMGOPS_POP_TARGET IMGOPS_PRAGMA(GCC pop_options)
#endif

// clang-format off
#define IMGOPS_ISA_BEGIN IMGOPS_PUSH_TARGET namespace imgops::cpu::IMGOPS_ISA { namespace {
#define IMGOPS_ISA_END } } IMGOPS_POP_TARGET
// clang-format on
