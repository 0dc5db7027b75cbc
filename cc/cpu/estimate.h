// The one estimate of a call's time, by which its plan and its threads are chosen.
//
// A kernel counts its work in the units below. `make bench-fit` times calls of every kind and
// method, and prints this table anew. No result depends on it.
#pragma once

#include <array>

namespace imgops::cpu {

// Each unit, and its nanoseconds on one core.
// clang-format off
#define IMGOPS_UNITS(UNIT)     \
  UNIT(kByte, 0.04)            \
  UNIT(kPlannedLink, 30)       \
  UNIT(kRow, 4)                \
  UNIT(kRun, 1.2)              \
  UNIT(kVector, 0.3)           \
  UNIT(kPartVector, 1.5)       \
  UNIT(kAddedRun, 0.6)         \
  UNIT(kAddedValue, 0.7)       \
  UNIT(kShuffle, 0.4)          \
  UNIT(kByteShuffle, 0.8)      \
  UNIT(kTransposeStep, 0.3)    \
  UNIT(kSweepVisit, 60)        \
  UNIT(kSweepStart, 4)         \
  UNIT(kSweepLine, 2)          \
  UNIT(kSweptValue, 0.4)       \
  UNIT(kTinyBox, 4)              \
  UNIT(kPoint, 0.5)            \
  UNIT(kBoxPiece, 30)          \
  UNIT(kBoxRow, 1.5)           \
  UNIT(kBlendedValue, 0.2)     \
  UNIT(kUniformNoise, 0.8)     \
  UNIT(kGaussianNoise, 12)     \
  UNIT(kWeight, 0.3)           \
  UNIT(kProduct, 0.025)
// clang-format on

#define IMGOPS_NAME(name, time) name,
enum Unit { IMGOPS_UNITS(IMGOPS_NAME) kUnits };
#undef IMGOPS_NAME

struct Work {
  std::array<double, kUnits> counts = {};

  Work& Add(Unit unit, double count) { return counts[unit] += count, *this; }
  Work& Add(const Work& other, double times) {
    for (int unit = 0; unit < kUnits; ++unit) counts[unit] += other.counts[unit] * times;
    return *this;
  }
  double nanoseconds() const {
#define IMGOPS_TERM(name, time) +counts[name] * time
    return 0 IMGOPS_UNITS(IMGOPS_TERM);
#undef IMGOPS_TERM
  }
};

}  // namespace imgops::cpu
