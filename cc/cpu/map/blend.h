// Executes a RowPlan that adds with weights.
#pragma once

#include "cc/cpu/map/rows.h"

IMGOPS_ISA_BEGIN

// Blends kCount adjacent values of one run.
template <class T, int kCount>
IMGOPS_INLINE void BlendValues(const RowBatch& batch, const Row& row, const Step& run,
                               Blending blending, int64_t offset) {
  using Real = Accumulator<T>;
  const StepList& runs = batch.plan.runs;
  const int64_t* const row_taps = batch.rows.taps.data() + row.step->first;
  const Real* const weights = static_cast<const Real*>(blending.weights);
  Real sums[kCount] = {}, total_weight = 0;
  for (int r = 0; r < row.step->count; ++r) {
    for (int c = run.first; c < run.first + run.count; ++c) {
      const Real weight = weights[row_taps[r] + runs.taps[c]];
      const char* from = row.source(r) + (runs.sources[c] + offset);
      for (int i = 0; i < kCount; ++i) {
        sums[i] += weight * Widen(reinterpret_cast<const T*>(from)[i]);
      }
      total_weight += weight;
    }
  }
  if (blending.mean) {
    for (Real& sum : sums) sum = total_weight == 0 ? 0 : sum / total_weight;
  }
  T* const to = reinterpret_cast<T*>(row.target + (run.target + offset));
  for (int i = 0; i < kCount; ++i) to[i] = Narrow<T>(sums[i]);
}

// In pieces of the largest count that fits; the last piece may overlap the one before.
template <class T, int kCount, int... kSmallerCounts>
IMGOPS_INLINE void BlendRun(const RowBatch& batch, const Row& row, const Step& run,
                            Blending blending) {
  constexpr int64_t kBytes = kCount * sizeof(T);
  if constexpr (sizeof...(kSmallerCounts) > 0) {
    if (run.length < kBytes) return BlendRun<T, kSmallerCounts...>(batch, row, run, blending);
  }
  for (int64_t i = 0; i < run.length; i += kBytes) {
    BlendValues<T, kCount>(batch, row, run, blending, Min(i, run.length - kBytes));
  }
}

// Values blended at once: as many as the registers hold, a vector, an RGB pixel, or one.
constexpr int kManyValues = 32, kFewValues = 8, kRgbValues = 3;

template <class T>
void BlendRowsOf(const RowBatch& batch, Blending blending) {
  ForEachRow(batch, [&](const Row row) {
    for (const Step& run : batch.plan.runs.steps) {
      BlendRun<T, kManyValues, kFewValues, kRgbValues, 1>(batch, row, run, blending);
    }
  });
}

void BlendRows(const RowBatch& batch, Scalar scalar) {
  VisitFloat(scalar, [&](auto value) { BlendRowsOf<decltype(value)>(batch, batch.blending); });
}

IMGOPS_ISA_END
