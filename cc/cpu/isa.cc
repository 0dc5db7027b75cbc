#include "cc/cpu/isa.h"

#include <cstdlib>

namespace imgops::cpu {

namespace baseline {
extern const Isa kIsa;
}
namespace neon {
extern const Isa kIsa;
}
namespace avx2 {
extern const Isa kIsa;
}
namespace avx512 {
extern const Isa kIsa;
}

const std::vector<const Isa*>& SupportedIsas() {
  static const auto* const supported = [] {
    auto* isas = new std::vector<const Isa*>;
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("bmi2")) {
      isas->push_back(&avx512::kIsa);
    }
    // Every processor with AVX2 has F16C too.
    if (__builtin_cpu_supports("avx2")) isas->push_back(&avx2::kIsa);
#elif defined(__aarch64__)
    isas->push_back(&neon::kIsa);
#endif
    isas->push_back(&baseline::kIsa);
    return isas;
  }();
  return *supported;
}

// AMD's cores share 32 MB of cache. On Intel's Skylake, streaming is no faster and often slower.
bool StreamingPays([[maybe_unused]] int64_t traffic) {
#ifdef __x86_64__
  return traffic > 30 << 20 && __builtin_cpu_is("amd");
#else
  return false;
#endif
}

const Isa& FindIsa(const std::string& name) {
  std::string names;
  for (const Isa* isa : SupportedIsas()) {
    if (name.empty() || name == isa->name) return *isa;
    names += std::string(names.empty() ? "" : ", ") + isa->name;
  }
  throw std::invalid_argument("instruction set '" + name + "' is not one of " + names);
}

const Isa& ChosenIsa() {
  static const char* const name = std::getenv("TF_IMGOPS_ISA");
  static const Isa& isa = FindIsa(name ? name : "");
  return isa;
}

}  // namespace imgops::cpu
