// Executes a RowPlan that adds.
//
// Without weights, every variant adds in one order: for each of a pixel's sources within the row,
// first down the row's sources, and then that into a total that began at zero. A lane that a
// shuffle skips adds another zero, which changes no bit.
#pragma once

#include "cc/cpu/map/rows.h"
#include "cc/cpu/simd/transpose.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

// The sources of one row. A count of them that is known at compile time keeps them in registers;
// 0 stands for any count.
template <class T, int kCount>
struct SourceRows {
  Row row;
  int64_t ahead;
  const char* own[Max(kCount, 1)];

  SourceRows() = default;
  IMGOPS_INLINE SourceRows(const Row& row, int64_t ahead) : row(row), ahead(ahead) {
    for (int i = 0; i < Max(kCount, 1); ++i) own[i] = row.source(i);
  }

  // kFew values, or with 0 the first `bytes` of a vector.
  template <int kFew>
  IMGOPS_INLINE auto Read(const char* address, int bytes = 0) const {
    if (kFew != 1) Prefetch<kToSecondCache>(address, ahead);
    if constexpr (kFew > 0) return ReadFew<kFew>(reinterpret_cast<const T*>(address));
    if constexpr (kFew == 0) return Wide<T>::Read(address, bytes);
  }

  template <int kFew = 0>
  IMGOPS_INLINE auto SumDown(int64_t column, int bytes = 0) const {
    auto sum = Read<kFew>(own[0] + column, bytes);
    for (int i = 1; i < (kCount ? kCount : row.step->count); ++i)
      sum += Read<kFew>((kCount ? own[i] : row.source(i)) + column, bytes);
    return sum;
  }
};

// A run goes in pieces of a power of two, of which the last overlaps the one before.
template <class T, int kCount, bool kWeighs = false>
IMGOPS_OUTLINE void SumRuns(const RowBatch& batch, const Row row) {
  const SourceRows<T, kCount> rows(row, Lookahead(batch, row).source);
  const Steps runs(batch.plan.runs);
  const bool streams = StreamsWholeLines(batch, &row), mean = batch.blending.mean;
  const auto* const weights = static_cast<const Accumulator<T>*>(batch.blending.weights);
  const int64_t* const taps = batch.plan.runs.taps.data();
  const int64_t* const row_taps = kWeighs ? &batch.rows.taps[row.step->first] : nullptr;
  const int count = row.step->count;
  const auto sum = [&](const Step run, int64_t offset, auto few, auto pieces) IMGOPS_INLINED {
    constexpr int64_t kBytes = few * sizeof(T);
    decltype(rows.template SumDown<few>(0)) zero = {}, totals[pieces] = {};
    Accumulator<T> cover = kWeighs ? 0 : run.count * count;
    for (int r = 0; r < (kWeighs ? count : 1); ++r) {
      for (int c = run.first; c < run.first + run.count; ++c) {
        const auto weight = kWeighs ? weights[row_taps[r] + taps[c]] : 0;
        for (int64_t i = 0, at = runs.sources[c] + offset; i < pieces; ++i, at += kBytes) {
          if (!kWeighs) totals[i] += rows.template SumDown<few>(at);
          if (kWeighs) totals[i] += weight * rows.template Read<few>(row.source(r) + at);
        }
        if (kWeighs) cover += weight;
      }
    }
    for (int i = 0; i < pieces; ++i) {
      char* const to = row.target + run.target + offset + i * kBytes;
      if (!std::is_integral_v<T> && mean) totals[i] = cover == 0 ? zero : totals[i] / cover;
      if constexpr (kBytes == kVectorBytes) streams ? StoreStreaming(to, (Bytes)totals[i]) : void();
      if (kBytes < kVectorBytes || !streams)
        WriteFew<few>(reinterpret_cast<T*>(to), totals[i]), Prefetch(to, kPrefetchBytes);
    }
  };
  for (const Step run : runs) {
    WithPowerOfTwo<Wide<T>::kLanes>(run.length / sizeof(T), [&](auto few) IMGOPS_INLINED {
      constexpr int64_t kBytes = few * sizeof(T);
      int64_t i = 0;
      for (; few == Wide<T>::kLanes && i + 4 * kBytes <= run.length; i += 4 * kBytes)
        sum(run, i, few, Constant<4>{});
      for (; i < run.length; i += kBytes) sum(run, Min(i, run.length - kBytes), few, Constant<1>{});
    });
  }
}

// `kWhole` is that of ShuffleLoop.
template <class T, int kCount, int kRows, bool kWhole>
IMGOPS_OUTLINE void SumShuffles(const RowBatch& batch, const Row* rows) {
  using Type = typename Wide<T>::Type;
  const Lookahead ahead(batch, rows[0]);
  const Shuffles& plan = *batch.plan.shuffles;
  const Steps shuffles(plan.list);
  const uint8_t* permutation = plan.permutations.data();
  const char* readers = batch.blending.mean ? plan.readers.data() : nullptr;
  const int64_t* column = shuffles.sources;
  const int load_bytes = kWhole ? Wide<T>::kBytes : plan.load_bytes;
  const bool streams = Wide<T>::kBytes == kVectorBytes && StreamsWholeLines<kRows>(batch, rows);
  SourceRows<T, kCount> from[kRows];
  char* to[kRows];
  for (int r = 0; r < kRows; ++r) from[r] = {rows[r], ahead.source}, to[r] = rows[r].target;
  int64_t loaded_column = -1;
  Type loaded[kRows] = {};
  for (const Step step : shuffles) {
    Type totals[kRows] = {};
    const auto take = [&]() IMGOPS_INLINED {
      if (*column != loaded_column) {
        loaded_column = *column;
        for (int r = 0; r < kRows; ++r) loaded[r] = from[r].SumDown(*column, load_bytes);
      }
      const Bytes order = Load(permutation);
      for (int r = 0; r < kRows; ++r) {
        totals[r] += (Type)Shuffle<sizeof(Accumulator<T>) >= 4>(Bytes{}, (Bytes)loaded[r], order);
      }
      ++column, permutation += kVectorBytes;
    };
    ForEachSource(step, take);
    if (!std::is_integral_v<T> && readers) {
      for (int r = 0; r < kRows; ++r)
        totals[r] /= Load<Type>(readers) * Accumulator<T>(rows[r].step->count);
      readers += kVectorBytes;
    }
    if (streams) {
      for (int r = 0; r < kRows; ++r) StoreStreaming(to[r] + step.target, (Bytes)totals[r]);
      continue;
    }
    for (int r = 0; r < kRows; ++r) {
      Wide<T>::Write(to[r] + step.target, totals[r], kWhole ? Wide<T>::kBytes : step.length);
      Prefetch(to[r], step.target + ahead.target);
    }
  }
}

template <class T>
void SumTransposed(const RowBatch& batch) {
  using Real = Accumulator<T>;
  const Transpose& plan = *batch.plan.transpose;
  const Axis a = plan.windows;
  std::vector<Real> phases(a.stride * plan.cells), joined(phases.size());
  ForEachRow(batch, [&](const Row row) {
    std::fill(phases.begin(), phases.end(), 0);
    if (row.step->count == 0)
      return NarrowValues(reinterpret_cast<T*>(row.target), phases.data(), a.in);
    const SourceRows<T, 0> rows(row, Lookahead(batch, row).source);
    WithPowerOfTwo<Wide<T>::kLanes>(a.out, [&](auto piece) {
      for (int64_t tap = 0, phase = 0, cell = 0; tap < a.taps; ++tap) {
        AddPieces<piece>(&phases[phase * plan.cells + cell], a.out, [&](int64_t i) IMGOPS_INLINED {
          return rows.template SumDown<piece>((tap * a.tap_stride + i) * sizeof(T));
        });
        if (++phase == a.stride) phase = 0, ++cell;
      }
    });
    TransposeValues(phases.data(), plan.cells, a.stride, plan.cells, joined.data(), a.stride);
    Real* const sums = &joined[a.before];
    for (size_t x = 0; x < plan.readers.size(); ++x)
      sums[x] /= plan.readers[x] * Real(row.step->count);
    NarrowValues(reinterpret_cast<T*>(row.target), sums, a.in);
  });
}

template <class T, int kCount>
struct SumLoop {
  const RowBatch& batch;

  template <int kRows>
  IMGOPS_INLINE void Run(const Row* rows) const {
    if constexpr (kHasShuffle) {
      if (const auto& plan = batch.plan.shuffles) {
        return plan->whole_vectors
                   ? SumShuffles<T, kCount, kRows, !std::is_integral_v<T>>(batch, rows)
                   : SumShuffles<T, kCount, kRows, false>(batch, rows);
      }
    }
    SumRuns<T, kCount>(batch, *rows);
  }
};

template <class T>
void SumRowsOf(const RowBatch& batch) {
  if constexpr (!std::is_integral_v<T>) {
    if (batch.plan.transpose) return SumTransposed<T>(batch);
  }
  const Steps runs(batch.plan.runs);
  const int64_t begin = runs.first->target, end = runs.last[-1].target + runs.last[-1].length;
  // Integer sums are too rare to earn the unrolled loops.
  constexpr bool kUnroll = !std::is_integral_v<T>;
  constexpr int kOne = kUnroll ? 1 : 0, kRows = kUnroll ? kGroupRows : 1;
  RowGroup<kRows, SumLoop<T, kOne>> ones(batch.plan, {batch});
  RowGroup<kRows, SumLoop<T, 2 * kOne>> twos(batch.plan, {batch});
  RowGroup<Max(kRows / 2, 1), SumLoop<T, 3 * kOne>> threes(batch.plan, {batch});
  ForEachRow(batch, [&](const Row row) IMGOPS_INLINED {
    const int count = row.step->count;
    if (count == 0) return Fill(row.target + begin, Bytes{}, end - begin);
    if (kUnroll && batch.blending.weights) return SumRuns<T, 0, kUnroll>(batch, row);
    if (count > 3) return SumLoop<T, 0>{batch}.template Run<1>(&row);
    count == 1 ? ones.Add(row) : count == 2 ? twos.Add(row) : threes.Add(row);
  });
  ones.Finish(), twos.Finish(), threes.Finish();
}

void SumRows(const RowBatch& batch) {
  VisitScalar(batch.transfer.element.scalar,
              [&](auto value) { SumRowsOf<decltype(value)>(batch); });
  if (batch.streams) EndStreaming();
}

IMGOPS_ISA_END
