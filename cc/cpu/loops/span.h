// Ranges of rows, columns or planes.
#pragma once

#include "cc/cpu/simd/bytes.h"

IMGOPS_ISA_BEGIN

struct Span {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
  // The part that a shift by `shift` takes into [0, limit).
  Span Inside(int64_t shift, int64_t limit) const {
    const int64_t first = Clamp(-shift, begin, end);
    return {first, Clamp(limit - shift, first, end)};
  }
};

// Calls `visit(block, rows)` for the blocks of `height` rows that `range` reaches into.
template <class Visitor>
IMGOPS_INLINE void ForEachBlock(Span range, int64_t height, Visitor&& visit) {
  for (int64_t block = range.begin / height; block * height < range.end; ++block) {
    visit(block, Span{Max<int64_t>(range.begin - block * height, 0),
                      Min(range.end - block * height, height)});
  }
}

IMGOPS_ISA_END
