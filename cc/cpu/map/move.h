// Executes a RowPlan that moves bytes.
#pragma once

#include "cc/cpu/map/rows.h"
#include "cc/cpu/simd/transpose.h"

IMGOPS_ISA_BEGIN

struct ShuffleLoop {
  const RowBatch& batch;
  const Shuffles* plan;
  const char* fill_pattern;

  template <int kRows>
  IMGOPS_INLINE void Run(const Row* rows) const {
    if (plan->whole_words)
      return plan->whole_vectors ? Move<kRows, true, true>(rows) : Move<kRows, true, false>(rows);
    plan->whole_vectors ? Move<kRows, false, true>(rows) : Move<kRows, false, false>(rows);
  }

  // `kWhole` stands for whole vectors, and spares each one two branches.
  template <int kRows, bool kWords, bool kWhole>
  IMGOPS_OUTLINE void Move(const Row* rows) const {
    const bool streams = StreamsWholeLines<kRows>(batch, rows);
    const Bytes fill = Load(fill_pattern);
    const Lookahead ahead(batch, rows[0]);
    const Steps shuffles(plan->list);
    const uint8_t* permutation = plan->permutations.data();
    const int64_t* column = shuffles.sources;
    const int load_bytes = kWhole ? kVectorBytes : plan->load_bytes;
    const char* from[kRows];
    char* to[kRows];
    for (int r = 0; r < kRows; ++r) from[r] = rows[r].source(0), to[r] = rows[r].target;
    for (const Step step : shuffles) {
      Bytes values[kRows];
      for (Bytes& value : values) value = fill;
      const auto take = [&]() IMGOPS_INLINED {
        const Bytes order = Load(permutation);
        for (int r = 0; r < kRows; ++r) {
          values[r] = Shuffle<kWords>(values[r], LoadUpTo(from[r] + *column, load_bytes), order);
          Prefetch(from[r], *column + ahead.source);
        }
        ++column, permutation += kVectorBytes;
      };
      ForEachSource(step, take);
      if (streams) {
        for (int r = 0; r < kRows; ++r) StoreStreaming(to[r] + step.target, values[r]);
        continue;
      }
      for (int r = 0; r < kRows; ++r) {
        StoreUpTo(to[r] + step.target, values[r], kWhole ? kVectorBytes : step.length);
        Prefetch(to[r], step.target + ahead.target);
      }
    }
  }
};

// In a run of this length, the part-written lines at its ends hardly count.
constexpr int64_t kLongRunBytes = 1024;

struct RunLoop {
  const RowBatch& batch;
  const char* fill_pattern;

  // Runs of one length go together.
  template <int kRows>
  IMGOPS_OUTLINE void Run(const Row* rows) const {
    const Steps runs(batch.plan.runs);
    const int64_t target_ahead = LaterRun(runs);
    const bool streams = StreamsWholeLines<kRows>(batch, rows);
    const char* from[kRows];
    char* to[kRows];
    for (int r = 0; r < kRows; ++r) from[r] = rows[r].source(0), to[r] = rows[r].target;
    for (const Step* run = runs.first; run != runs.last;) {
      const int64_t length = run->length;
      const auto copy_alike = [&](const auto& copy) IMGOPS_INLINED {
        do {
          const int64_t source = runs.sources[run->first], target = run->target;
          for (int r = 0; r < kRows; ++r) copy(from[r] + source, to[r] + target);
        } while (++run != runs.last && run->length == length && run->count);
      };
      if (run->count == 0) {
        for (int r = 0; r < kRows; ++r) Fill(to[r] + run->target, Load(fill_pattern), length);
        ++run;
      } else if (streams || (batch.streams && length >= kLongRunBytes)) {
        copy_alike([=](const char* source, char* target) { Stream(target, source, length); });
      } else {
        WithCopy(length, kPrefetchBytes, target_ahead, copy_alike);
      }
    }
  }

  // How far on to prefetch the target. The runs of channels-last im2col leave gaps for other rows.
  IMGOPS_INLINE static int64_t LaterRun(const Steps& runs) {
    const Step* const run = runs.first + (runs.last - runs.first) / 2;
    if (run + 1 >= runs.last || run[1].target <= run->target + run->length) return kPrefetchBytes;
    return (run[1].target - run->target) * CeilDiv(kPrefetchBytes / 2, run->length);
  }
};

template <class Word>
IMGOPS_OUTLINE void TransposeRow(const RowBatch& batch, const Row& row) {
  const Axis& a = batch.plan.transpose->windows;
  const Lookahead ahead(batch, row);
  const Word* const from = reinterpret_cast<const Word*>(row.source(0));
  Word* const to = reinterpret_cast<Word*>(row.target);
  const bool gathers = batch.transfer.gathers();
  PrefetchAll(gathers ? from : to, a.in * sizeof(Word), gathers ? ahead.source : ahead.target);
  for (int64_t tap = 0; tap < a.taps; ++tap)
    PrefetchAll((gathers ? to : from) + tap * a.tap_stride, a.out * sizeof(Word),
                gathers ? ahead.target : ahead.source);
  if (gathers) return TransposeValues(from, a.stride, a.out, a.taps, to, a.tap_stride);
  TransposeValues(from, a.tap_stride, a.taps, a.out, to, a.stride);
  std::fill(to + a.out * a.stride, to + a.in, 0);
}

void MoveRows(const RowBatch& batch, const char* fill_pattern) {
  const RowPlan& plan = batch.plan;
  const Bytes fill = Load(fill_pattern);
  const Shuffles* const shuffled = kHasShuffle && plan.shuffles ? &*plan.shuffles : nullptr;
  const Steps runs(shuffled ? shuffled->list : plan.runs);
  RowGroup<kGroupRows, ShuffleLoop> shuffling(plan, {batch, shuffled, fill_pattern});
  RowGroup<kGroupRows, RunLoop> copying(plan, {batch, fill_pattern});
  ForEachRow(batch, [&](const Row row) IMGOPS_INLINED {
    char* const to = row.target;
    if (row.step->count == 0) {
      for (const Step step : runs) Fill(to + step.target, fill, step.length);
    } else if (plan.transpose) {
      WithConstant<1, 2, 4, 8>(batch.transfer.pixel_bytes(),
                               [&](auto size) { TransposeRow<WordOf<char[size]>>(batch, row); });
    } else {
      shuffled ? shuffling.Add(row) : copying.Add(row);
    }
  });
  shuffling.Finish(), copying.Finish();
  if (batch.streams) EndStreaming();
}

IMGOPS_ISA_END
