// The inner loops for any processor, on the compiler's own 16-byte vectors.
#include "cc/cpu/isa_target.h"

namespace imgops::cpu::baseline {
namespace {

constexpr char kName[] = "baseline";
constexpr int kVectorBytes = 16;
constexpr bool kHasShuffle = false;
#include "cc/cpu/vector.inc"

template <bool kWords>
Bytes Shuffle(Bytes kept, Bytes, Bytes) {
  return kept;
}

Floats WidenHalves(Halves halves) {
  Floats values = {};
  for (int i = 0; i < 4; ++i) values[i] = Widen(Half{halves[i]});
  return values;
}

Halves NarrowHalves(Floats values) {
  Halves halves = {};
  for (int i = 0; i < 4; ++i) halves[i] = Narrow<Half>(values[i]).bits;
  return halves;
}

Vector<uint32_t> WidenWords(Halves words) {
  return __builtin_convertvector(words, Vector<uint32_t>);
}

#include "cc/cpu/unmasked.inc"

template <class V>
IMGOPS_INLINE V LoadPart(const char* address, int64_t bytes) {
  char buffer[sizeof(V)] = {};
  CopyPart<sizeof(V) / 2>(buffer, address, bytes);
  return Load<V>(buffer);
}

}  // namespace

#include "cc/cpu/isa_loops.inc"

}  // namespace imgops::cpu::baseline
