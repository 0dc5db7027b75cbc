// Tables that say which bytes go where, so that the inner loops do no index arithmetic.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cc/cpu/map/transfer.h"

namespace imgops::cpu {

// `length` bytes at offset `target` come from `count` sources, numbered from `first`.
// With no source they are filled; with several they are summed, in order.
struct Step {
  int64_t target;
  int64_t length;
  int32_t first;
  int32_t count;
};

struct StepList {
  std::vector<Step> steps;
  std::vector<int64_t> sources;  // byte offsets
  std::vector<int64_t> taps;     // for a fold with weights, where each source lies in the kernel

  void Clear() { steps.clear(), sources.clear(), taps.clear(); }
  size_t bytes() const {
    return steps.capacity() * sizeof(Step) + (sources.capacity() + taps.capacity()) * 8;
  }
  // Makes a step of the sources pushed since the last one.
  void EndStep(int64_t target, int64_t length);
  // The same, but lengthens the last step instead where the new one continues it.
  void EndOrMergeStep(int64_t target, int64_t length);
};

// The work of short runs. Each step makes one vector, and each of its sources is a vector to load
// and permute. This covers every stride, mirror, repeat and channel count.
struct Shuffles {
  StepList list;
  std::vector<uint8_t> permutations;  // a vector for each source
  std::vector<char> readers;          // for a mean, a vector of accumulators for each step
  int load_bytes;                     // less than a vector if the source row is
  bool whole_words;    // each four bytes stay together, which AVX2 moves with less work
  bool whole_vectors;  // no shuffle loads or stores less than a vector
};
// As many rows as leave their vectors room in sixteen registers.
constexpr int kGroupRows = 4;

// Nothing if the runs are long, or the tables would be.
std::optional<Shuffles> AsShuffles(const Transfer& transfer, const StepList& runs);

// Windows that lie far apart, where each shuffle would move a single value. A row of the image is
// cut at every stride and transposed, which gives its phases. Each tap is a piece of one of those.
struct Transpose {
  Axis windows;
  int64_t cells;               // the length of a phase
  std::vector<float> readers;  // for a mean, of each position
};
constexpr int kMinTransposed = 4;

// What happens within a row.
struct RowPlan {
  StepList runs;
  // One of these may do the work of the runs.
  std::optional<Shuffles> shuffles;
  std::optional<Transpose> transpose;

  int lookahead_rows = 0;    // how far to prefetch; 0 if a row is too long to wait in the cache
  bool whole_lines = false;  // its steps write whole cache lines, in a row that begins on one
  // Whether kGroupRows rows share each reading of these tables. That takes fewer instructions, but
  // hides from the processor that memory is read in order, which halves its bandwidth.
  bool side_by_side = false;

  // Sets those three. Rows that are a multiple of `period` apart lie alike in memory.
  void FitToMemory(const Transfer& transfer, int64_t period);
};

}  // namespace imgops::cpu
