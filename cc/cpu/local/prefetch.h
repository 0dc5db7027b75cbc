// Loads what the next row of the output will be the first to touch, in equal parts over the work
// on this one. In a burst, prefetches would wait for each other.
#pragma once

#include <vector>

#include "cc/cpu/simd/bytes.h"

IMGOPS_ISA_BEGIN

// `count` pieces of memory, `pitch` bytes apart.
struct Stretches {
  uint64_t address;
  int64_t bytes, count, pitch;
};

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
      __builtin_prefetch(reinterpret_cast<const void*>(next), /*write=*/0, kToSecondCache);
    }
    next_ = next;
  }

 private:
  std::vector<Stretches> waiting_;
  uint64_t next_, end_;
  int64_t lines_, part_;  // of the cache
};

IMGOPS_ISA_END
