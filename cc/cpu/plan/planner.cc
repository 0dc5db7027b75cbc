#include "cc/cpu/plan/planner.h"

#include <algorithm>

namespace imgops::cpu {
namespace {

// A table of this many offsets, 64 KB, stays in the L2 cache beside the data.
constexpr int64_t kMaxTableEntries = 8192;
// Enough rows to hide the cost of starting a section.
constexpr int64_t kMaxSectionRows = 1024;
// Threads share work by the row, so one must not be long.
constexpr int64_t kMaxStripBytes = 128 << 10;
// In a row of less than two cache lines, starting it costs more than moving it. Such rows take in
// the next axis, if the table stays small and enough rows remain to pay for it.
constexpr int64_t kShortRowBytes = 128;
constexpr int64_t kMaxMergedEntries = 4096;
constexpr int64_t kMinRowsAfterMerging = 128;
// From this stride on, a vector holds too few windows for a shuffle to be worth its load.
constexpr int64_t kMinTransposeStride = 7;
// With fewer rows, planning shuffles costs more than they save.
constexpr int64_t kMinRowsForShuffles = 16;
// In units of what a Sweep takes per value, fitted to both methods' times on the calls of
// benchmarks/extremes.py: to plan a source within a row, and one of a row; to start a row, each of
// its separate pieces, and each run that is not shuffled.
constexpr double kRowLinkCost = 160, kSectionLinkCost = 40;
constexpr double kRowCost = 8, kPieceCost = 2, kRunCost = 4;
// A table that is cached is likely to serve several calls.
constexpr double kCachedShare = 1.0 / 8;

int64_t Entries(const Axis& axis) { return std::max<int64_t>(axis.in, axis.taps * axis.out); }

// The length of the run that begins at image position `x`, in which nothing changes but the offset.
int64_t SteadyRun(const Axis& axis, int64_t x) {
  const bool steady = axis.out_stride == 1 && axis.steady_begin <= x && x < axis.steady_end;
  return steady ? axis.steady_end - x : 1;
}

}  // namespace

Planner::Planner(const IndexMap& map, int element_bytes, Direction direction)
    : axes_(map.axes),
      planes_(map.planes),
      pixel_bytes_(map.channels * element_bytes),
      direction_(direction) {
  if (pixel_bytes_ > kMaxStripBytes) MakeChannelsAnAxis(map.channels);
  for (int64_t d = last(), taps = 1; d >= 0; taps *= axes_[d--].taps) tap_weights_[d] = taps;
  ChooseRowAxes();
  ChooseStrips();
  ChooseSections();
}

void Planner::MakeChannelsAnAxis(int64_t channels) {
  for (Axis& axis : axes_) {
    axis.SetStrides(axis.image_stride * channels, axis.out_stride * channels,
                    axis.tap_stride * channels);
  }
  axes_.push_back(Axis::Identity(channels));
  pixel_bytes_ /= channels;
}

void Planner::ChooseRowAxes() {
  const auto rows_along = [&](const Axis& axis) {
    return gathers() ? axis.taps * axis.out : int64_t{axis.in};
  };
  for (int d = 0; d < last(); ++d) rows_ *= rows_along(axes_[d]);
  split_ = last();
  for (int64_t entries = Entries(axes_[split_]), pixels = Positions(axes_[split_]); split_ > 0;) {
    const Axis& next = axes_[split_ - 1];
    if (pixels * pixel_bytes_ >= kShortRowBytes || Entries(next) > kMaxMergedEntries / entries ||
        planes_ * (rows_ / rows_along(next)) < kMinRowsAfterMerging) {
      break;
    }
    entries *= Entries(next);
    pixels *= Positions(next);
    rows_ /= rows_along(next);
    --split_;
  }
}

void Planner::ChooseStrips() {
  const Axis& axis = axes_[split_];
  row_positions_ = strip_positions_ = Positions(axis);
  if (split_ != last()) return;
  int64_t entries = gathers() ? int64_t{axis.taps} : axis.max_readers;
  feasible_ = entries <= kMaxTableEntries;
  if (axis.rule == AxisRule::kEdge) entries = 1;  // only its two ends have more
  strip_positions_ = std::max<int64_t>(
      1, std::min(kMaxTableEntries / entries, kMaxStripBytes / entries / pixel_bytes_));
}

void Planner::ChooseSections() {
  int64_t sources_per_row = 1;
  for (int d = 0; d < split_ && !gathers(); ++d) {
    sources_per_row = std::min(sources_per_row * axes_[d].max_readers, kMaxTableEntries + 1);
  }
  feasible_ &= sources_per_row <= kMaxTableEntries;
  section_rows_ = Clamp<int64_t>(kMaxTableEntries / sources_per_row, 1, kMaxSectionRows);
}

bool Planner::worth_shuffling() const {
  return direction_ != Direction::kBlend && planes_ * rows_ >= kMinRowsForShuffles;
}

bool Planner::Pays(double values) const {
  double row_links = 1, outer_links = 1, pieces = 1;
  for (int d = 0; d <= last(); ++d) {
    const Axis& axis = axes_[d];
    (d < split_ ? outer_links : row_links) *= gathers() ? axis.taps * axis.out : Entries(axis);
    if (d >= split_ && axis.tap_stride > axis.out_stride) pieces *= axis.taps;
  }
  const Axis& x = axes_.back();
  const double steady = x.out_stride == 1 ? Max<int64_t>(x.steady_end - x.steady_begin - 1, 0) : 0;
  row_links *= 1 - steady * x.taps / (gathers() ? x.taps * x.out : Entries(x));
  const bool taps_merge = x.tap_stride == 1 && x.dilation == 1 && (gathers() || x.max_readers == 1);
  const double runs = worth_shuffling() ? 0 : row_links / (taps_merge ? int64_t{x.taps} : 1);

  const double planning =
      kRowLinkCost * row_links * (strips() > 1 ? 1 : kCachedShare) +
      kSectionLinkCost * outer_links * (rows_ > section_rows_ ? strips() : kCachedShare);
  const double running =
      planes_ * outer_links * (strips() * (kRowCost + kPieceCost * pieces) + kRunCost * runs);
  return planning + running <= values;
}

int64_t Planner::RowPeriod() const {
  if (split_ == 0) return 1;
  const Axis& axis = axes_[split_ - 1];
  return gathers() ? int64_t{axis.taps} : axis.stride;
}

void Planner::PlanStrip(int64_t strip, StepList* runs) const {
  const int64_t begin = strip * strip_positions_;
  const int64_t end = std::min(begin + strip_positions_, row_positions_);
  if (gathers()) return PlanGatherStrip(begin, end, runs);

  const int64_t stride = axes_[split_].image_stride;
  for (int64_t pixel = begin * stride, length; pixel < end * stride; pixel += length) {
    const Axis& inner = axes_.back();
    length = std::min(SteadyRun(inner, inner.in.Remainder(pixel)), end * stride - pixel);
    PushReaders(split_, last() + 1, pixel, 0, 0, runs);
    runs->EndOrMergeStep(pixel * pixel_bytes_, length * pixel_bytes_);
  }
}

std::optional<Transpose> Planner::AsTranspose() const {
  const Axis& axis = axes_.back();
  const bool plain_windows = axis.rule == AxisRule::kWindow && axis.dilation == 1 &&
                             axis.before == 0 &&
                             (axis.out - 1) * axis.stride + axis.taps <= axis.in;
  const int bytes = pixel_bytes_;
  if (!plain_windows || split_ != last() || strips() != 1 || axis.out_stride != 1 ||
      axis.stride < kMinTransposeStride || Min<int64_t>(axis.out, axis.taps) < kTransposeBlock ||
      (bytes != 1 && bytes != 2 && bytes != 4)) {
    return std::nullopt;
  }
  const int64_t window_pitch = axis.stride * bytes, tap_pitch = axis.tap_stride * bytes;
  if (gathers()) return Transpose{bytes, axis.out, axis.taps, window_pitch, tap_pitch};
  if (axis.stride != axis.taps) return std::nullopt;
  return Transpose{bytes, axis.taps, axis.out, tap_pitch, window_pitch};
}

void Planner::PlanSection(int64_t first_row, int64_t end_row, StepList* rows) const {
  rows->Clear();
  if (gathers()) return PlanGatherSection(first_row, end_row, rows);

  const int64_t row_pixels = axes_[split_].in * axes_[split_].image_stride;
  for (int64_t row = first_row; row < end_row; ++row) {
    PushReaders(0, split_, row * row_pixels, 0, 0, rows);
    rows->EndStep(row * row_pixels * pixel_bytes_, 0);
  }
}

void Planner::PushReaders(int d, int end, int64_t pixel, int64_t offset, int64_t tap,
                          StepList* list) const {
  if (d == end) {
    list->sources.push_back(offset * pixel_bytes_);
    if (direction_ == Direction::kBlend) list->taps.push_back(tap);
    return;
  }
  const Axis& axis = axes_[d];
  const auto readers = axis.ReadersOf(axis.in.Remainder(axis.image_stride.Quotient(pixel)));
  for (int64_t m = 0; m < readers.count; ++m) {
    PushReaders(d + 1, end, pixel, offset + axis.Offset(readers, m),
                tap + axis.Tap(readers, m) * tap_weights_[d], list);
  }
}

void Planner::TraceSources(int d, int64_t begin, int64_t end, int64_t target, int64_t source,
                           std::vector<Link>* links) const {
  const Axis& axis = axes_[d];
  const auto trace = [&](int64_t tap, int64_t o) {
    const int64_t x = axis.Source(tap, o);
    const int64_t to = target + tap * axis.tap_stride + o * axis.out_stride;
    const int64_t from = x == kFill || source == kFill ? kFill : source + x * axis.image_stride;
    if (d < last()) {
      TraceSources(d + 1, 0, axes_[d + 1].out, to, from, links);
      return int64_t{1};
    }
    links->push_back({to, from, std::min(SteadyRun(axis, x), end - o)});
    return links->back().pixels;
  };
  // The loops nest as the result does, which usually leaves the links sorted.
  if (axis.tap_stride < axis.out_stride) {
    for (int64_t o = begin; o < end; ++o) {
      for (int64_t tap = 0; tap < axis.taps; ++tap) trace(tap, o);
    }
  } else {
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      for (int64_t o = begin; o < end;) o += trace(tap, o);
    }
  }
}

void Planner::PlanGatherStrip(int64_t begin, int64_t end, StepList* runs) const {
  std::vector<Link> links;
  TraceSources(split_, begin, end, 0, 0, &links);
  const auto by_target = [](const Link& a, const Link& b) { return a.target < b.target; };
  if (!std::is_sorted(links.begin(), links.end(), by_target)) {
    std::sort(links.begin(), links.end(), by_target);
  }
  for (const Link& link : links) {
    if (link.source != kFill) runs->sources.push_back(link.source * pixel_bytes_);
    runs->EndOrMergeStep(link.target * pixel_bytes_, link.pixels * pixel_bytes_);
  }
}

// Rows count taps fastest, so the rows that read one part of the image follow each other.
void Planner::PlanGatherSection(int64_t first_row, int64_t end_row, StepList* rows) const {
  for (int64_t row = first_row; row < end_row; ++row) {
    int64_t rest = row, target = 0, source = 0;
    bool inside = true;
    for (int d = split_ - 1; d >= 0; --d) {
      const Axis& axis = axes_[d];
      const int64_t tap = axis.taps.Remainder(rest);
      rest = axis.taps.Quotient(rest);
      const int64_t o = axis.out.Remainder(rest);
      rest = axis.out.Quotient(rest);
      const int64_t x = axis.Source(tap, o);
      inside &= x != kFill;
      source += x * axis.image_stride;
      target += tap * axis.tap_stride + o * axis.out_stride;
    }
    if (inside) rows->sources.push_back(source * pixel_bytes_);
    rows->EndStep(target * pixel_bytes_, 0);
  }
}

}  // namespace imgops::cpu
