// What the products of the local kernels are given: rows, and the steps within them.
#pragma once

#include "cc/cpu/local/plan.h"
#include "cc/cpu/simd/bytes.h"

IMGOPS_ISA_BEGIN

// A place or a step in each of the three tensors. In a correlation, the last is the query's.
struct Item {
  int64_t output, linked, weights;

  Item operator+(const Item& o) const {
    return {output + o.output, linked + o.linked, weights + o.weights};
  }
  Item operator*(int64_t n) const { return {output * n, linked * n, weights * n}; }
};

// `count` pieces of memory, `pitch` bytes apart.
struct Stretches {
  uint64_t address;
  int64_t bytes, count, pitch;
};

// Loads what the next row of the output will be the first to touch, in equal parts over the work
// on this one. In a burst, prefetches would wait for each other.
class RowPrefetch {
 public:
  void Clear() { waiting_.clear(), lines_ = next_ = end_ = 0; }
  void Add(const Stretches& s) {
    waiting_.push_back(s), lines_ += s.count * (s.bytes / kLineBytes + 1);
  }
  void Divide(int64_t parts) { part_ = CeilDiv(lines_, Max<int64_t>(parts, 1)); }

  IMGOPS_INLINE void NextPart() {
    uint64_t next = next_;
    for (int64_t n = part_; n > 0; --n, next += kLineBytes) {
      if (__builtin_expect(next >= end_, false)) {
        if (waiting_.empty()) return void(part_ = 0);
        Stretches& s = waiting_.back();
        next = s.address & -kLineBytes, end_ = s.address + s.bytes;
        s.address += s.pitch;
        if (--s.count == 0) waiting_.pop_back();
      }
      Prefetch<kToSecondCache>(nullptr, next);
    }
    next_ = next;
  }

 private:
  std::vector<Stretches> waiting_;
  uint64_t next_, end_;
  int64_t lines_, part_;  // of the cache
};

// One row of the output. Each of its values has a term for each pair of a row and a column.
template <class Real>
struct Terms {
  struct Row {
    const Real *linked, *weights;  // the second is at the row's first tap
    int64_t tap;
  };
  std::vector<Row> rows;
  Real* output;
  const Real* query;
  Strip strip;
  bool spreads;
  int64_t groups, channels;  // the second are of a group
  int64_t taps, row_taps;
  Item column, channel, group;  // to the next of each
  mutable RowPrefetch prefetch;
  int64_t weights_ahead;  // in bytes, for planes in place, which are prefetched as they are read

  // The place of the first tooth of a comb's pixel `i`. It need not be inside.
  Item At(const ColumnRun& run, const Comb& comb, int64_t i) const {
    const int64_t own = run.first + i * run.step - strip.columns.begin;
    const int64_t linked = comb.linked + i * run.linked_step - strip.linked_columns.begin;
    const int64_t tap = comb.tap + i * run.taps_per_pixel;
    return {own * column.output, linked * column.linked,
            (spreads ? linked : own) * column.weights + tap * channel.weights};
  }
};

// Calls `visit(V{})` with the narrowest vector that holds `channels`, or else the widest.
template <class Real, class Visitor>
IMGOPS_INLINE void WithVectorFor(int64_t channels, const Visitor& visit) {
  WithPowerOfTwo<kVectorBytes, 16>(2 * channels * sizeof(Real) - 1,
                                   [&](auto bytes) { visit(Vector<Real, bytes>{}); });
}

// Calls `visit(first, size)` for pieces that cover `span`. Their constant sizes go down from kMost,
// by halves or by one.
template <int kMost, bool kHalves = false, class Visitor>
IMGOPS_INLINE void InPieces(Span span, const Visitor& visit) {
  for (; span.size() >= kMost; span.begin += kMost) visit(span.begin, Constant<kMost>{});
  if constexpr (kMost > 1) InPieces<kHalves ? kMost / 2 : kMost - 1, kHalves>(span, visit);
}

IMGOPS_ISA_END
