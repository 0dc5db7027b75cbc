// Tables that say which bytes go where, so that the inner loops do no index arithmetic.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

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
  std::vector<int64_t> taps;     // for a blending fold, the kernel tap of each source

  void Clear();
  // Makes a step of the sources pushed since the last one.
  void EndStep(int64_t target, int64_t length);
  // The same, but lengthens the last step instead where the new one continues it.
  void EndOrMergeStep(int64_t target, int64_t length);
};

// Marks a byte that a shuffle leaves alone.
constexpr uint8_t kKeepByte = 0x80;

// How values sit in a vector. Half precision widens on loading, to be summed.
struct Lanes {
  int count;
  int memory_bytes;
  int register_bytes;
};

// target[column][row] = source[row][column], for a matrix of at least kTransposeBlock squared
// values. Windows that lie far apart come to this, where each shuffle would move a single value.
struct Transpose {
  int value_bytes;
  int64_t rows, columns;
  int64_t source_pitch, target_pitch;  // in bytes
};
constexpr int kTransposeBlock = 4;

constexpr int64_t kLineBytes = 64;

// As many rows as leave their vectors room in sixteen registers.
constexpr int kGroupRows = 4;

// What happens within a row.
struct RowPlan {
  StepList runs;

  // The same work when the runs are short. Each step makes one vector, and each of its sources is
  // a vector to load and permute by the matching entries of `permutations`.
  // This covers every stride, mirror, repeat and channel count.
  StepList shuffles;
  std::vector<uint8_t> permutations;
  // Whether kGroupRows rows share each reading of these tables. That takes fewer instructions, but
  // hides from the processor that memory is read in order, which halves its bandwidth.
  bool side_by_side = false;
  // Whether the permutations keep each four bytes together, which AVX2 moves with less work.
  bool whole_words = false;
  // Less than a vector if the source row is.
  int load_bytes = 0;
  // Whether no shuffle loads or stores less than a vector.
  bool whole_vectors = false;

  // The same work again, for a row that only moves, if it amounts to this.
  std::optional<Transpose> transpose;

  // How many rows ahead to prefetch; 0 if a row is too long to wait in the cache.
  int lookahead_rows = 0;

  // Whether its steps write whole cache lines, in a row that begins on one.
  bool whole_lines = false;
  // Whether the runs average no more than a word.
  bool short_runs = false;

  void Clear();
  // Sets the two flags above, once the shuffles are planned.
  void MeasureRuns();
  // A Sweep does that sooner.
  bool MovesSingleWords() const { return short_runs && shuffles.steps.empty() && !transpose; }
  // Rows that are a multiple of `period` apart lie alike in memory.
  void ChooseLookahead(int64_t period);
  // Fills `shuffles` if that looks faster than the runs.
  void TryShuffles(const Lanes& lanes, bool sums, bool fits_cache);
};

}  // namespace imgops::cpu
