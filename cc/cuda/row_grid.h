// How the threads of a launch share out glimpses or crops.
#pragma once

#include "cc/core/divisor.h"
#include "cc/cuda/pack.h"

namespace imgops::cuda {

// Placing an item costs as much as moving a few packs, so a thread does several rows.
constexpr int kRowsPerThread = 4;

// Shares out a tensor of [items, planes, height, width]: a thread writes one pack in each of its
// rows, which lie `row_step` apart so that neighbouring threads write neighbouring packs.
template <class T, int kLanes, class Index>
struct RowGrid {
  using Values = Pack<T, kLanes>;

  Divisor<Index> planes, row_step, row_packs;
  Index height;
  int64_t threads;
  Values* out;

  struct Share {
    Index item, plane, row, column;
  };

  RowGrid(int64_t items, int64_t planes, int64_t height, int64_t width, void* out)
      : planes(planes),
        row_step(CeilDiv<int64_t>(height, kRowsPerThread)),
        row_packs(width / kLanes),
        height(height),
        threads(items * planes * row_step * row_packs),
        out(static_cast<Values*>(out)) {}

  IMGOPS_INLINE Share ShareOf(Index thread) const {
    const Index line = row_packs.Quotient(thread);
    const Index sheet = row_step.Quotient(line);
    const Index item = planes.Quotient(sheet);
    return {item, sheet - item * planes, line - sheet * row_step,
            (thread - line * row_packs) * kLanes};
  }

  // Calls `visit(n, i, row, column)` for lane i of the thread's row number n.
  template <class Visitor>
  IMGOPS_INLINE void ForEachValue(const Share& share, Visitor&& visit) const {
    IMGOPS_UNROLL
    for (int n = 0; n < kRowsPerThread; ++n) {
      const Index row = share.row + n * row_step;
      if (row >= height) continue;
      IMGOPS_UNROLL
      for (int i = 0; i < kLanes; ++i) visit(n, i, row, share.column + i);
    }
  }

  IMGOPS_INLINE void Write(const Share& share, const Values (&values)[kRowsPerThread]) const {
    Values* to = out + int64_t{share.item * planes + share.plane} * (height * row_packs);
    IMGOPS_UNROLL
    for (int n = 0; n < kRowsPerThread; ++n) {
      const Index row = share.row + n * row_step;
      if (row < height) Store(to + (row * row_packs + share.column / kLanes), values[n]);
    }
  }
};

}  // namespace imgops::cuda
