// The one estimate of a call's time, by which its plan and its threads are chosen.
//
// A kernel counts its work in the units below. `make bench-fit` times calls of every kind and
// method, and prints this table anew. Only the rounding of the local kernels, and of the
// gradient by a glimpse's offsets, depends on it.
#pragma once

#include <array>

namespace imgops::cpu {

// Each unit, and its nanoseconds on one core.
// clang-format off
#define IMGOPS_UNITS(UNIT) \
  UNIT(kByte, 0.012) \
  UNIT(kUncachedByte, 0.05) \
  UNIT(kPlannedLink, 20) \
  UNIT(kRow, 8.5) \
  UNIT(kRun, 2.9) \
  UNIT(kVector, 0.56) \
  UNIT(kPartVector, 2.2) \
  UNIT(kAddedRun, 0.11) \
  UNIT(kAddedValue, 0.64) \
  UNIT(kShuffle, 0.16) \
  UNIT(kByteShuffle, 0.4) \
  UNIT(kTransposeStep, 0.58) \
  UNIT(kSweepVisit, 53) \
  UNIT(kSweepStart, 12) \
  UNIT(kSweepLine, 2.6) \
  UNIT(kSweptValue, 0.46) \
  UNIT(kTinyBox, 5.7) \
  UNIT(kPoint, 1.1) \
  UNIT(kBoxPiece, 50) \
  UNIT(kBoxRow, 0.7) \
  UNIT(kBlendedValue, 0.42) \
  UNIT(kUniformNoise, 0.97) \
  UNIT(kGaussianNoise, 2) \
  UNIT(kWeight, 0.06) \
  UNIT(kScore, 0.25) \
  UNIT(kChannelProducts, 0.17) \
  UNIT(kPixelProducts, 0.52) \
  UNIT(kTransposedValue, 0.07)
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
