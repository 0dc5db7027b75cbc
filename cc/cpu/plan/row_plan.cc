#include "cc/cpu/plan/row_plan.h"

#include <algorithm>

#include "cc/core/host_device.h"

namespace imgops::cpu {
namespace {

constexpr int kMaxVectorBytes = 64;
// Keeps the permutations within the L2 cache.
constexpr size_t kMaxShuffles = 4096;
// Up to this many loads and stores for each vector of traffic, shuffles keep up with memory.
constexpr int64_t kMaxAccessesPerVector = 2;
// Rough counts of cycles: to start a run, and to load and permute a vector. A store counts 1.
constexpr int64_t kRunStartCost = 3;
constexpr int64_t kShuffleCost = 2;
// Runs are copied as they are if they average this many vectors, or if under one in this many is
// shorter than a vector.
constexpr int64_t kLongRunVectors = 2;
constexpr int64_t kRunsPerShortRun = 4;
// Prefetches aim far enough ahead to hide the memory's latency, but not so far that the lines
// leave the cache before they are used.
constexpr int64_t kMaxLookaheadRows = 8;
constexpr int64_t kLookaheadBytes = 24 << 10;
constexpr int64_t kMaxLookaheadBytes = 64 << 10;

// One lane of a vector, and the sources that it still has to receive.
struct Lane {
  const int64_t* next;
  const int64_t* end;
  int64_t offset;  // into its run
};

// Covers the lanes' sources greedily with vector loads. Each lane takes its sources in their
// order, so sums come out the same as from the runs.
void AddShuffles(Lane* begin, Lane* end, const Lanes& layout, int64_t extent, RowPlan* plan) {
  const int vector_bytes = layout.count * layout.register_bytes;
  for (int64_t start = -kMaxVectorBytes;;) {
    int64_t lowest = INT64_MAX;
    for (const Lane* lane = begin; lane != end; ++lane) {
      if (lane->next != lane->end) lowest = std::min(lowest, *lane->next + lane->offset);
    }
    if (lowest == INT64_MAX) return;
    // A source that repeats the one before is not loaded again.
    if (lowest < start || lowest >= start + plan->load_bytes) {
      start = std::min(lowest, extent - plan->load_bytes);
    }
    plan->shuffles.sources.push_back(start);
    plan->permutations.resize(plan->permutations.size() + vector_bytes, kKeepByte);
    uint8_t* permutation = &plan->permutations.end()[-vector_bytes];
    for (Lane* lane = begin; lane != end; ++lane, permutation += layout.register_bytes) {
      if (lane->next == lane->end) continue;
      const int64_t position = *lane->next + lane->offset - start;
      if (position >= plan->load_bytes) continue;
      const int first_byte = position << (layout.register_bytes > layout.memory_bytes);
      for (int i = 0; i < layout.register_bytes; ++i) permutation[i] = first_byte + i;
      ++lane->next;
    }
  }
}

}  // namespace

void StepList::Clear() {
  steps.clear();
  sources.clear();
  taps.clear();
}

void StepList::EndStep(int64_t target, int64_t length) {
  const int32_t first = steps.empty() ? 0 : steps.back().first + steps.back().count;
  steps.push_back({target, length, first, static_cast<int32_t>(sources.size()) - first});
}

void StepList::EndOrMergeStep(int64_t target, int64_t length) {
  if (steps.empty()) return EndStep(target, length);
  Step& last = steps.back();
  const size_t first = last.first + last.count;
  bool continues = last.target + last.length == target && sources.size() == first + last.count;
  for (size_t i = last.first; continues && i < first; ++i) {
    continues = sources[i] + last.length == sources[i + last.count] &&
                (taps.empty() || taps[i] == taps[i + last.count]);
  }
  if (!continues) return EndStep(target, length);
  last.length += length;
  sources.resize(first);
  if (!taps.empty()) taps.resize(first);
}

void RowPlan::Clear() {
  runs.Clear();
  shuffles.Clear();
  permutations.clear();
  side_by_side = false;
  transpose.reset();
}

void RowPlan::MeasureRuns() {
  constexpr int64_t kWordBytes = 4;
  int64_t edges = 0, end = 0, bytes = 0;
  for (const Step& run : runs.steps) {
    // Shuffles join the runs that touch.
    if (shuffles.steps.empty() || run.target != end) edges |= end | run.target;
    end = run.target + run.length;
    bytes += run.length;
  }
  short_runs = bytes <= kWordBytes * static_cast<int64_t>(runs.steps.size());
  whole_lines = (edges | end) % kLineBytes == 0;
}

void RowPlan::ChooseLookahead(int64_t period) {
  int64_t bytes = 0;
  for (const Step& run : runs.steps) bytes += run.length * std::max(run.count, 1);
  const int64_t wanted =
      Clamp<int64_t>(kLookaheadBytes / bytes, side_by_side ? kGroupRows : 1, kMaxLookaheadRows);
  const int64_t rows = CeilDiv(wanted, period) * period;
  lookahead_rows = rows <= kMaxLookaheadBytes / bytes ? rows : 0;
}

void RowPlan::TryShuffles(const Lanes& layout, bool sums, bool fits_cache) {
  const int lane_bytes = layout.memory_bytes, vector_bytes = layout.count * lane_bytes;
  int64_t bytes = 0, short_runs = 0, traffic = 0, extent = 0, runs_cost = 0;
  for (const Step& run : runs.steps) {
    bytes += run.length;
    short_runs += run.length < vector_bytes;
    traffic += run.length * (1 + run.count);
    const bool by_lane = sums && run.length < vector_bytes;
    runs_cost += (kRunStartCost + run.length / (by_lane ? lane_bytes : vector_bytes)) *
                 std::max(run.count, 1);
    for (int i = 0; i < run.count; ++i) {
      extent = std::max(extent, runs.sources[run.first + i] + run.length);
    }
  }
  const int64_t run_count = runs.steps.size();
  if (bytes >= kLongRunVectors * vector_bytes * run_count ||
      kRunsPerShortRun * short_runs < run_count)
    return;

  whole_words = layout.register_bytes >= 4;
  load_bytes = std::min<int64_t>(vector_bytes, extent);
  // The lanes of this vector, and before them those of the last one.
  Lane history[2 * kMaxVectorBytes];
  Lane* const lanes = history + layout.count;
  int lane_count = 0;
  int64_t target = 0, last_end = -1;
  whole_vectors = load_bytes == vector_bytes;
  const auto end_vector = [&] {
    // A part of a vector is slow to store, so it reaches back over a vector that it touches.
    const int again = target == last_end ? layout.count - lane_count : 0;
    last_end = target + lane_count * lane_bytes;
    if (lane_count == layout.count) std::copy_n(lanes, lane_count, history);
    AddShuffles(lanes - again, lanes + lane_count, layout, extent, this);
    shuffles.EndStep(target - again * lane_bytes, (again + lane_count) * lane_bytes);
    whole_vectors &= again + lane_count == layout.count;
    lane_count = 0;
  };
  for (const Step& run : runs.steps) {
    if (lane_count > 0 && run.target != target + lane_count * lane_bytes) end_vector();
    const int64_t* sources = runs.sources.data() + run.first;
    for (int64_t offset = 0; offset < run.length; offset += lane_bytes) {
      if (lane_count * lane_bytes == vector_bytes) end_vector();
      if (lane_count == 0) target = run.target + offset;
      lanes[lane_count++] = {sources, sources + run.count, offset};
    }
    if (shuffles.sources.size() > kMaxShuffles) return shuffles.Clear();
  }
  end_vector();
  const int64_t shuffles_cost = shuffles.steps.size() + kShuffleCost * shuffles.sources.size();
  if (shuffles_cost > runs_cost) return shuffles.Clear();
  const int64_t accesses = shuffles.steps.size() + shuffles.sources.size();
  side_by_side = fits_cache || accesses * vector_bytes > kMaxAccessesPerVector * traffic;
}

}  // namespace imgops::cpu
