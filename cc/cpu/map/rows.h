// Walks the rows of a RowBatch.
#pragma once

#include "cc/cpu/map/loops.h"
#include "cc/cpu/simd/bytes.h"

IMGOPS_ISA_BEGIN

// Plain pointers, which a store through `char*` cannot be thought to change.
struct Steps {
  const Step *first, *last;
  const int64_t* sources;

  explicit Steps(const StepList& list)
      : first(list.steps.data()), last(first + list.steps.size()), sources(list.sources.data()) {}
  const Step* begin() const { return first; }
  const Step* end() const { return last; }
};

// Most shuffles have one source, and are much faster without a loop around it.
template <class Visitor>
IMGOPS_INLINE void ForEachSource(const Step& step, const Visitor& visit) {
  if (__builtin_expect(step.count == 1, true)) return visit();
  for (int i = 0; i < step.count; ++i) visit();
}

// One row of one plane.
struct Row {
  const Step* step;
  const int64_t* sources;  // step->count offsets into `plane`
  const char* plane;
  char* target;

  const char* source(int i) const { return plane + sources[i]; }
};

// A line that is streamed only in part costs more than one that is stored.
template <int kRows = 1>
IMGOPS_INLINE bool StreamsWholeLines(const RowBatch& batch, const Row* rows) {
  uintptr_t starts = 0;
  for (int r = 0; r < kRows; ++r) starts |= reinterpret_cast<uintptr_t>(rows[r].target);
  return batch.streams && batch.plan.whole_lines && starts % kLineBytes == 0;
}

template <class Visitor>
IMGOPS_INLINE void ForEachRow(const RowBatch& batch, Visitor&& visit) {
  const Steps section(batch.rows);
  const int64_t height = section.last - section.first, plane = batch.own.begin / height;
  const char* source = batch.source + plane * batch.source_plane_bytes;
  char* target = batch.target + plane * batch.target_plane_bytes;
  const Step* step = section.first + batch.own.begin % height;
  for (int64_t left = batch.own.size(); left > 0; --left) {
    visit(Row{step, section.sources + step->first, source, target + step->target});
    if (++step != section.last) continue;
    step = section.first;
    source += batch.source_plane_bytes;
    target += batch.target_plane_bytes;
  }
}

// Hands rows to `loop.Run<n>(rows)`: kRows at a time where the plan has them side by side, and else
// one by one.
template <int kRows, class Loop>
class RowGroup {
 public:
  IMGOPS_INLINE RowGroup(const RowPlan& plan, Loop loop) : loop_(loop), waits_(plan.side_by_side) {}

  IMGOPS_INLINE void Add(const Row& row) {
    if (!waits_) return loop_.template Run<1>(&row);
    rows_[size_++] = row;
    if (size_ < kRows) return;
    loop_.template Run<kRows>(rows_);
    size_ = 0;
  }

  IMGOPS_INLINE void Finish() {
    for (int i = 0; i < size_; ++i) loop_.template Run<1>(rows_ + i);
  }

 private:
  const Loop loop_;
  const bool waits_;
  Row rows_[kRows];
  int size_ = 0;
};

// How far a later row lies from this one. Its addresses are prefetched, because the processor
// cannot follow one stream per kernel tap, nor rows that are skipped.
struct Lookahead {
  int64_t source = kPrefetchBytes, target = kPrefetchBytes;

  IMGOPS_INLINE Lookahead(const RowBatch& batch, const Row& row) {
    if (batch.plan.lookahead_rows == 0) return;
    const Steps section(batch.rows);
    const uint32_t rows = section.last - section.first;
    uint32_t index = row.step - section.first + batch.plan.lookahead_rows;
    const uint32_t planes = index < rows ? 0 : index / rows;
    const Step& later = section.first[index - planes * rows];
    source = planes * batch.source_plane_bytes;
    target = planes * batch.target_plane_bytes + later.target - row.step->target;
    if (row.step->count && later.count) source += section.sources[later.first] - row.sources[0];
  }
};

IMGOPS_ISA_END
