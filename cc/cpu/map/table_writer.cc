#include "cc/cpu/map/table_writer.h"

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

int64_t Entries(const Axis& axis) { return std::max<int64_t>(axis.in, axis.taps * axis.out); }

// The length of the run that begins at image position `x`, in which nothing changes but the offset.
int64_t SteadyRun(const Axis& axis, int64_t x) {
  const bool steady = axis.out_stride == 1 && axis.steady_begin <= x && x < axis.steady_end;
  return steady ? axis.steady_end - x : 1;
}

}  // namespace

TableWriter::TableWriter(const Transfer& transfer)
    : transfer_(transfer), axes_(transfer.map.axes), pixel_bytes_(transfer.pixel_bytes()) {
  if (pixel_bytes_ > kMaxStripBytes) MakeChannelsAnAxis(transfer.map.channels);
  for (int64_t d = last(), taps = 1; d >= 0; taps *= axes_[d--].taps) tap_weights_[d] = taps;
  ChooseRowAxes();
  ChooseStrips();
  ChooseSections();
}

void TableWriter::MakeChannelsAnAxis(int64_t channels) {
  for (Axis& axis : axes_) {
    axis.SetStrides(axis.image_stride * channels, axis.out_stride * channels,
                    axis.tap_stride * channels);
  }
  axes_.push_back(Axis::Identity(channels));
  pixel_bytes_ /= channels;
}

void TableWriter::ChooseRowAxes() {
  const auto rows_along = [&](const Axis& axis) {
    return gathers() ? axis.taps * axis.out : int64_t{axis.in};
  };
  for (int d = 0; d < last(); ++d) rows_ *= rows_along(axes_[d]);
  split_ = last();
  for (int64_t entries = Entries(axes_[split_]), pixels = Positions(axes_[split_]); split_ > 0;) {
    const Axis& next = axes_[split_ - 1];
    if (pixels * pixel_bytes_ >= kShortRowBytes || Entries(next) > kMaxMergedEntries / entries ||
        transfer_.map.planes * (rows_ / rows_along(next)) < kMinRowsAfterMerging) {
      break;
    }
    entries *= Entries(next);
    pixels *= Positions(next);
    rows_ /= rows_along(next);
    --split_;
  }
}

void TableWriter::ChooseStrips() {
  const Axis& axis = axes_[split_];
  row_positions_ = strip_positions_ = Positions(axis);
  if (split_ != last()) return;
  int64_t entries = gathers() ? int64_t{axis.taps} : axis.max_readers;
  feasible_ = entries <= kMaxTableEntries;
  if (axis.rule == AxisRule::kEdge) entries = 1;  // only its two ends have more
  strip_positions_ = std::max<int64_t>(
      1, std::min(kMaxTableEntries / entries, kMaxStripBytes / entries / pixel_bytes_));
}

void TableWriter::ChooseSections() {
  int64_t sources_per_row = 1;
  for (int d = 0; d < split_ && !gathers(); ++d) {
    sources_per_row = std::min(sources_per_row * axes_[d].max_readers, kMaxTableEntries + 1);
  }
  feasible_ &= sources_per_row <= kMaxTableEntries;
  section_rows_ = Clamp<int64_t>(kMaxTableEntries / sources_per_row, 1, kMaxSectionRows);
}

TableWriter::Links TableWriter::CountLinks() const {
  Links links;
  const auto of = [&](const Axis& axis) {
    return gathers() ? axis.taps * axis.out : Entries(axis);
  };
  for (int d = 0; d <= last(); ++d) {
    (d < split_ ? links.of_rows : links.in_row) *= of(axes_[d]);
    if (d >= split_ && axes_[d].tap_stride > axes_[d].out_stride) links.pieces *= axes_[d].taps;
  }
  const Axis& x = axes_.back();
  const double steady = x.out_stride == 1 ? Max<int64_t>(x.steady_end - x.steady_begin - 1, 0) : 0;
  links.in_row *= 1 - steady * x.taps / of(x);
  if (x.tap_stride == 1 && x.dilation == 1 && (gathers() || x.max_readers == 1))
    links.merged_taps = x.taps;
  return links;
}

int64_t TableWriter::RowPeriod() const {
  if (split_ == 0) return 1;
  const Axis& axis = axes_[split_ - 1];
  return gathers() ? int64_t{axis.taps} : axis.stride;
}

void TableWriter::WriteStrip(int64_t strip, StepList* runs) const {
  runs->Clear();
  const int64_t begin = strip * strip_positions_;
  const int64_t end = std::min(begin + strip_positions_, row_positions_);
  if (gathers()) return WriteGatherStrip(begin, end, runs);

  const int64_t stride = axes_[split_].image_stride;
  for (int64_t pixel = begin * stride, length; pixel < end * stride; pixel += length) {
    const Axis& inner = axes_.back();
    length = std::min(SteadyRun(inner, inner.in.Remainder(pixel)), end * stride - pixel);
    PushReaders(split_, last() + 1, pixel, 0, 0, runs);
    runs->EndOrMergeStep(pixel * pixel_bytes_, length * pixel_bytes_);
  }
}

std::optional<Transpose> TableWriter::AsTranspose() const {
  const Axis& axis = axes_.back();
  const bool plain_windows = axis.rule == AxisRule::kWindow && axis.dilation == 1 &&
                             axis.before == 0 &&
                             (axis.out - 1) * axis.stride + axis.taps <= axis.in;
  const int bytes = pixel_bytes_;
  if (!plain_windows || split_ != last() || strips() != 1 || axis.out_stride != 1 ||
      transfer_.adds() || Min<int64_t>(axis.out, axis.taps) < kMinTransposed || 4 % bytes != 0) {
    return std::nullopt;
  }
  const int64_t window_pitch = axis.stride * bytes, tap_pitch = axis.tap_stride * bytes;
  if (gathers()) return Transpose{bytes, axis.out, axis.taps, window_pitch, tap_pitch};
  if (axis.stride != axis.taps) return std::nullopt;
  return Transpose{bytes, axis.taps, axis.out, tap_pitch, window_pitch};
}

void TableWriter::WriteSection(int64_t section, StepList* rows) const {
  const int64_t first_row = section * section_rows_;
  const int64_t end_row = std::min(first_row + section_rows_, rows_);
  rows->Clear();
  if (gathers()) return WriteGatherSection(first_row, end_row, rows);

  const int64_t row_pixels = axes_[split_].in * axes_[split_].image_stride;
  for (int64_t row = first_row; row < end_row; ++row) {
    PushReaders(0, split_, row * row_pixels, 0, 0, rows);
    rows->EndStep(row * row_pixels * pixel_bytes_, 0);
  }
}

void TableWriter::PushReaders(int d, int end, int64_t pixel, int64_t offset, int64_t tap,
                              StepList* list) const {
  if (d == end) {
    list->sources.push_back(offset * pixel_bytes_);
    if (transfer_.direction == Direction::kBlend) list->taps.push_back(tap);
    return;
  }
  const Axis& axis = axes_[d];
  const auto readers = axis.ReadersOf(axis.in.Remainder(axis.image_stride.Quotient(pixel)));
  for (int64_t m = 0; m < readers.count; ++m) {
    PushReaders(d + 1, end, pixel, offset + axis.Offset(readers, m),
                tap + axis.Tap(readers, m) * tap_weights_[d], list);
  }
}

void TableWriter::TraceSources(int d, int64_t begin, int64_t end, int64_t target, int64_t source,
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

void TableWriter::WriteGatherStrip(int64_t begin, int64_t end, StepList* runs) const {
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
void TableWriter::WriteGatherSection(int64_t first_row, int64_t end_row, StepList* rows) const {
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
