// The inner loops are compiled once per instruction set, and chosen at run time.
#pragma once

#include <string>
#include <vector>

namespace imgops::cpu {

// kAvx512F is AVX-512 without byte permutes, as on Skylake.
enum class Isa { kBaseline, kNeon, kAvx2, kAvx512F, kAvx512 };

// Marks a byte that a shuffle leaves alone.
constexpr unsigned char kKeepByte = 0x80;

const char* NameOf(Isa isa);

// Those that this processor runs, best first.
const std::vector<Isa>& SupportedIsas();

// The best one for an empty name. Throws std::invalid_argument for one that is not supported.
Isa FindIsa(const std::string& name);

// The one that TF_IMGOPS_ISA names, or else the best.
Isa ChosenIsa();

}  // namespace imgops::cpu

// A family of kernels keeps its loops in a struct of function pointers, say `Loops`. This declares
// each target's `kLoops`, and defines `LoopsFor(isa)`. The AVX-512 one needs `least_avx512`.
#if defined(__x86_64__)
#define IMGOPS_BEST_LOOPS(loops, least_avx512) \
  isa >= least_avx512 ? avx512::loops : isa >= Isa::kAvx2 ? avx2::loops : baseline::loops
#elif defined(__aarch64__)
#define IMGOPS_BEST_LOOPS(loops, least_avx512) isa == Isa::kNeon ? neon::loops : baseline::loops
#else
#define IMGOPS_BEST_LOOPS(loops, least_avx512) baseline::loops
#endif

// clang-format off
#define IMGOPS_DECLARE_LOOPS(Loops, least_avx512)            \
  namespace baseline { extern const Loops k##Loops; }        \
  namespace neon { extern const Loops k##Loops; }            \
  namespace avx2 { extern const Loops k##Loops; }            \
  namespace avx512 { extern const Loops k##Loops; }          \
  inline const Loops& Loops##For([[maybe_unused]] Isa isa) { \
    return IMGOPS_BEST_LOOPS(k##Loops, least_avx512);        \
  }
// clang-format on
