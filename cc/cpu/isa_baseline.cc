// The inner loops for any processor, on the compiler's own 16-byte vectors.
#include "cc/cpu/isa_target.h"

namespace imgops::cpu::baseline {
namespace {

constexpr char kName[] = "baseline";
constexpr int kVectorBytes = 16;
constexpr bool kHasShuffle = false;
#include "cc/cpu/vector.inc"

Bytes Shuffle(Bytes kept, Bytes, Bytes) { return kept; }

Floats WidenHalves(const char* address) {
  Half halves[4];
  memcpy(halves, address, sizeof halves);
  return Floats{Widen(halves[0]), Widen(halves[1]), Widen(halves[2]), Widen(halves[3])};
}

void NarrowHalves(Floats values, char* address) {
  Half halves[4];
  for (int i = 0; i < 4; ++i) halves[i] = Narrow<Half>(values[i]);
  memcpy(address, halves, sizeof halves);
}

Vector<uint32_t> WidenWords(const char* address) {
  uint16_t words[4];
  memcpy(words, address, sizeof words);
  return Vector<uint32_t>{words[0], words[1], words[2], words[3]};
}

#include "cc/cpu/unmasked.inc"

}  // namespace

#include "cc/cpu/isa_loops.inc"

}  // namespace imgops::cpu::baseline
