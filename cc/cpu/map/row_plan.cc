#include "cc/cpu/map/row_plan.h"

#include <algorithm>

#include "cc/cpu/isa.h"
#include "cc/cpu/memory.h"

namespace imgops::cpu {
namespace {

constexpr int kMaxVectorBytes = 64;
// Keeps the permutations within the L2 cache.
constexpr size_t kMaxShuffles = 8192;
// Runs that average this many vectors are not worth planning as shuffles.
constexpr int64_t kLongRunVectors = 2;
// Up to this many loads and stores for each cache line of traffic, shuffles keep up with memory.
constexpr int64_t kMaxAccessesPerLine = 2;
// Rows go side by side too if they have so many loads, or runs under so many bytes.
constexpr int64_t kManyAccesses = 384, kShortRunBytes = 128;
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
void AddShuffles(Lane* begin, Lane* end, const Transfer& transfer, int64_t extent, Shuffles* plan) {
  const int vector_bytes = transfer.vector_bytes, register_bytes = transfer.register_bytes();
  const bool widens = register_bytes > transfer.lane_bytes();
  for (int i = 0; transfer.direction == Direction::kMean && i < transfer.lanes(); ++i) {
    const double count = i < end - begin ? Max<int64_t>(begin[i].end - begin[i].next, 1) : 1;
    const float narrow = count;
    const void* const lane = register_bytes == 4 ? &narrow : static_cast<const void*>(&count);
    std::copy_n(static_cast<const char*>(lane), Min(register_bytes, 8),
                std::back_inserter(plan->readers));
  }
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
    plan->list.sources.push_back(start);
    plan->permutations.resize(plan->permutations.size() + vector_bytes, kKeepByte);
    uint8_t* permutation = &plan->permutations.end()[-vector_bytes];
    for (Lane* lane = begin; lane != end; ++lane, permutation += register_bytes) {
      if (lane->next == lane->end) continue;
      const int64_t position = *lane->next + lane->offset - start;
      if (position >= plan->load_bytes) continue;
      for (int i = 0; i < register_bytes; ++i) permutation[i] = (position << widens) + i;
      ++lane->next;
    }
  }
}

}  // namespace

void StepList::EndStep(int64_t target, int64_t length) {
  const int32_t first = steps.empty() ? 0 : steps.back().first + steps.back().count;
  steps.push_back({target, length, first, static_cast<int32_t>(sources.size()) - first});
}

void StepList::EndOrMergeStep(int64_t target, int64_t length) {
  if (steps.empty() || !taps.empty()) return EndStep(target, length);
  Step& last = steps.back();
  const size_t first = last.first + last.count;
  bool continues = last.target + last.length == target && sources.size() == first + last.count;
  for (size_t i = last.first; continues && i < first; ++i)
    continues = sources[i] + last.length == sources[i + last.count];
  if (!continues) return EndStep(target, length);
  last.length += length;
  sources.resize(first);
}

void RowPlan::FitToMemory(const Transfer& transfer, int64_t period) {
  int64_t edges = 0, end = 0, bytes = 0, traffic = 0;
  for (const Step& run : runs.steps) {
    // Shuffles join the runs that touch.
    if (!shuffles || run.target != end) edges |= end | run.target;
    end = run.target + run.length;
    bytes += run.length * std::max(run.count, 1), traffic += run.length * (1 + run.count);
  }
  whole_lines = (edges | end) % kLineBytes == 0;
  const StepList& list = shuffles ? shuffles->list : runs;
  const int64_t accesses = list.steps.size() + list.sources.size();
  const bool rereads = transfer.gathers() && transfer.target_bytes() >= 2 * transfer.source_bytes();
  const bool busy = accesses >= Min(kManyAccesses, kMaxAccessesPerLine * traffic / kLineBytes);
  side_by_side = shuffles ? busy || rereads || transfer.traffic() <= kCacheBytes
                          : !transfer.adds() && traffic < kShortRunBytes * accesses;
  const int64_t least = side_by_side ? kGroupRows : 1;
  const int64_t rows =
      CeilDiv(Clamp(kLookaheadBytes / bytes, least, kMaxLookaheadRows), period) * period;
  lookahead_rows = rows <= kMaxLookaheadBytes / bytes ? rows : 0;
}

std::optional<Shuffles> AsShuffles(const Transfer& transfer, const StepList& runs) {
  const int lane_bytes = transfer.lane_bytes(), count = transfer.lanes();
  const int vector_bytes = count * lane_bytes;
  int64_t bytes = 0, extent = 0;
  for (const Step& run : runs.steps) {
    bytes += run.length;
    for (int i = 0; i < run.count; ++i) {
      extent = std::max(extent, runs.sources[run.first + i] + run.length);
    }
  }
  if (!transfer.has_shuffle || !runs.taps.empty() ||
      bytes >= kLongRunVectors * vector_bytes * static_cast<int64_t>(runs.steps.size())) {
    return std::nullopt;
  }
  const int load_bytes = Min<int64_t>(vector_bytes, extent);
  Shuffles plan{{}, {}, {}, load_bytes, transfer.register_bytes() >= 4, extent >= vector_bytes};
  // The lanes of this vector, and before them those of the last one.
  Lane history[2 * kMaxVectorBytes];
  Lane* const lanes = history + count;
  int filled = 0;
  int64_t target = 0, last_end = -1;
  const auto end_vector = [&] {
    // A part of a vector is slow to store, so it reaches back over a vector that it touches.
    const int again = target == last_end ? count - filled : 0;
    last_end = target + filled * lane_bytes;
    if (filled == count) std::copy_n(lanes, filled, history);
    AddShuffles(lanes - again, lanes + filled, transfer, extent, &plan);
    plan.list.EndStep(target - again * lane_bytes, (again + filled) * lane_bytes);
    plan.whole_vectors &= again + filled == count;
    filled = 0;
  };
  for (const Step& run : runs.steps) {
    if (filled > 0 && run.target != target + filled * lane_bytes) end_vector();
    const int64_t* sources = runs.sources.data() + run.first;
    for (int64_t offset = 0; offset < run.length; offset += lane_bytes) {
      if (filled == count) end_vector();
      if (filled == 0) target = run.target + offset;
      lanes[filled++] = {sources, sources + run.count, offset};
    }
    if (plan.list.sources.size() > kMaxShuffles) return std::nullopt;
  }
  end_vector();
  return plan;
}

}  // namespace imgops::cpu
