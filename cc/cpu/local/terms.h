// What the products of the local kernels are given: rows, and the steps within them.
#pragma once

#include "cc/cpu/local/plan.h"
#include "cc/cpu/local/prefetch.h"

IMGOPS_ISA_BEGIN

// A place or a step in each of the three tensors. In a correlation, the last is the query's.
struct Item {
  int64_t output, linked, weights;

  Item operator+(const Item& o) const {
    return {output + o.output, linked + o.linked, weights + o.weights};
  }
  Item operator*(int64_t n) const { return {output * n, linked * n, weights * n}; }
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
  // Planes of weights that are used in place are read once, and prefetched as they are: so many
  // bytes on.
  int64_t weights_ahead;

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
template <class Real, int kBytes = kVectorBytes, class Visitor>
IMGOPS_INLINE void WithVectorFor(int64_t channels, const Visitor& visit) {
  if constexpr (kBytes > 16) {
    if (channels * sizeof(Real) <= kBytes / 2)
      return WithVectorFor<Real, kBytes / 2>(channels, visit);
  }
  visit(Vector<Real, kBytes>{});
}

// Calls `visit(first, size)` for pieces that cover `span`, with a constant size up to kMost.
template <int kMost, class Visitor>
IMGOPS_INLINE void InPieces(Span span, const Visitor& visit) {
  for (; span.size() >= kMost; span.begin += kMost) visit(span.begin, Constant<kMost>{});
  if constexpr (kMost > 1) InPieces<kMost - 1>(span, visit);
}

IMGOPS_ISA_END
