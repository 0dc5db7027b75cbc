// The one estimate of a call's time, by which its plan and its threads are chosen.
//
// A kernel counts its work in the units below. `make bench-fit` times calls of every kind and
// method, and prints this table anew. Nothing depends on it but speed and the rounding of sums.
#pragma once

#include <array>

namespace imgops::cpu {

// Each unit, and its nanoseconds on one core.
// clang-format off
#define IMGOPS_UNITS(UNIT) \
  UNIT(kByte, 0.01) \
  UNIT(kUncachedByte, 0.023) \
  UNIT(kPlannedLink, 11) \
  UNIT(kRow, 7.2) \
  UNIT(kRun, 0.2) \
  UNIT(kVector, 0.25) \
  UNIT(kPartVector, 0.57) \
  UNIT(kAddedRun, 0.24) \
  UNIT(kAddedValue, 0.39) \
  UNIT(kShuffle, 0.018) \
  UNIT(kByteShuffle, 0.21) \
  UNIT(kTransposeStep, 0.11) \
  UNIT(kSweepVisit, 43) \
  UNIT(kSweepStart, 4.2) \
  UNIT(kSweepLine, 1.7) \
  UNIT(kSweptByte, 0.0011) \
  UNIT(kSweptValue, 0.29) \
  UNIT(kTinyBox, 2.8) \
  UNIT(kPoint, 0.48) \
  UNIT(kBoxPiece, 24) \
  UNIT(kBoxRow, 0.14) \
  UNIT(kBlendedValue, 0.21) \
  UNIT(kUniformNoise, 0.14) \
  UNIT(kGaussianNoise, 0.84) \
  UNIT(kWeight, 0.042) \
  UNIT(kScore, 0.23) \
  UNIT(kChannelProducts, 0.24) \
  UNIT(kPixelProducts, 0.41) \
  UNIT(kTransposedValue, 0.084)
// clang-format on

#define IMGOPS_NAME(name, time) name,
enum Unit { IMGOPS_UNITS(IMGOPS_NAME) kUnits };
#undef IMGOPS_NAME

// Tests narrow the choice, to reach each method with every call that it can run. For the local
// kernels, kTranspose stands for vectors along the pixels, and the rest for those along channels.
enum class Method { kFastest, kTables, kRuns, kShuffles, kTranspose, kStreaming, kSweep };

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
