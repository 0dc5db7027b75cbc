#include "cc/cpu/isa.h"

#include <cstdlib>
#include <stdexcept>

namespace imgops::cpu {

const char* NameOf(Isa isa) {
  constexpr const char* kNames[] = {"baseline", "neon", "avx2", "avx512f", "avx512"};
  return kNames[static_cast<int>(isa)];
}

const std::vector<Isa>& SupportedIsas() {
  static const auto* const supported = [] {
    auto* isas = new std::vector<Isa>;
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
      if (__builtin_cpu_supports("avx512vbmi")) isas->push_back(Isa::kAvx512);
      isas->push_back(Isa::kAvx512F);
    }
    // Every processor with these has F16C too, and every one with AVX-512 has BMI2.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
      isas->push_back(Isa::kAvx2);
#elif defined(__aarch64__)
    isas->push_back(Isa::kNeon);
#endif
    isas->push_back(Isa::kBaseline);
    return isas;
  }();
  return *supported;
}

Isa FindIsa(const std::string& name) {
  std::string names;
  for (const Isa isa : SupportedIsas()) {
    if (name.empty() || name == NameOf(isa)) return isa;
    names += std::string(names.empty() ? "" : ", ") + NameOf(isa);
  }
  throw std::invalid_argument("instruction set '" + name + "' is not one of " + names);
}

Isa ChosenIsa() {
  static const char* const name = std::getenv("TF_IMGOPS_ISA");
  static const Isa isa = FindIsa(name ? name : "");
  return isa;
}

}  // namespace imgops::cpu
