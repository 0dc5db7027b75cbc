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
// In a row of less than three cache lines, starting it costs more than moving it. Such rows take in
// the next axis, if the table stays small and enough rows remain to pay for it.
constexpr int64_t kShortRowBytes = 192;
constexpr int64_t kMaxMergedEntries = 16384;
constexpr int64_t kMinRowsAfterMerging = 128;
// Channels-first has a stream for each tap, and the first cache holds lines of only so many.
constexpr int64_t kMostStreams = 128;

int64_t Entries(const Axis& axis) { return std::max<int64_t>(axis.in, axis.taps * axis.out); }

}  // namespace

TableWriter::TableWriter(const Transfer& transfer)
    : transfer_(transfer), axes_(transfer.map.axes), pixel_bytes_(transfer.pixel_bytes()) {
  ChooseRowAxes();
  ChooseStripsAndSections();
}

void TableWriter::ChooseRowAxes() {
  const auto rows_along = [&](const Axis& axis) {
    return gathers() ? axis.taps * axis.out : int64_t{axis.in};
  };
  for (int d = 0; d < last(); ++d) rows_ *= rows_along(axes_[d]);
  split_ = last();
  // An entry of windows takes several shuffles.
  int64_t room =
      kMaxMergedEntries / (axes_.back().taps > 1 ? 4 : 1) / Max<int64_t>(Entries(axes_.back()), 1);
  for (int64_t pixels = Positions(axes_.back()); split_ > 0; --split_) {
    const Axis& next = axes_[split_ - 1];
    const int64_t rows = rows_ / rows_along(next), all_rows = transfer_.map.planes * rows;
    if (pixels * pixel_bytes_ >= kShortRowBytes || Entries(next) > room ||
        all_rows < kMinRowsAfterMerging)
      break;
    room /= Entries(next), pixels *= Positions(next), rows_ = rows;
  }
}

void TableWriter::ChooseStripsAndSections() {
  int64_t sources_per_row = 1;
  for (int d = 0; d < split_ && !gathers(); ++d)
    sources_per_row = Min(sources_per_row * axes_[d].max_readers, kMaxTableEntries + 1);
  section_rows_ = Clamp<int64_t>(kMaxTableEntries / sources_per_row, 1, kMaxSectionRows);
  const Axis& axis = axes_[split_];
  int64_t entries = split_ != last() ? 1 : gathers() ? int64_t{axis.taps} : axis.max_readers;
  feasible_ = Max(entries, sources_per_row) <= kMaxTableEntries && pixel_bytes_ <= kMaxStripBytes;
  if (axis.rule == AxisRule::kEdge) entries = 1;  // only its two ends have more
  const int64_t most = Min(kMaxTableEntries, kMaxStripBytes / pixel_bytes_) / entries;
  row_positions_ = Positions(axis);
  strip_positions_ = split_ != last() ? row_positions_ : Max<int64_t>(most, 1);
}

TableWriter::Links TableWriter::CountLinks() const {
  Links links;
  const auto of = [&](const Axis& axis) {
    return gathers() ? axis.taps * axis.out : Entries(axis);
  };
  for (int d = 0; d <= last(); ++d) (d < split_ ? links.of_rows : links.in_row) *= of(axes_[d]);
  const Axis& x = axes_.back();
  const double steady = x.out_stride == 1 ? Max<int64_t>(x.steady_end - x.steady_begin - 1, 0) : 0;
  links.in_row *= 1 - steady * x.taps / of(x);
  return links;
}

int64_t TableWriter::RowPeriod() const {
  if (split_ == 0 || follows_result()) return 1;
  const Axis& axis = axes_[split_ - 1];
  return gathers() ? int64_t{axis.taps} : axis.stride;
}

void TableWriter::WriteStrip(int64_t strip, StepList* runs) const {
  runs->Clear();
  const Span range{strip * strip_positions_, Min((strip + 1) * strip_positions_, row_positions_)};
  const Axis &outer = axes_[split_], &inner = axes_.back();
  int64_t count = range.size() * (gathers() ? outer.taps : outer.image_stride);
  for (int d = split_ + 1; d <= last() && gathers(); ++d) count *= axes_[d].taps * axes_[d].out;
  const int64_t width = split_ == last() ? range.size() : Positions(inner);
  for (int64_t i = 0, length; i < count; i += length) {
    const int64_t pixel = range.begin * outer.image_stride + i;
    const Link link = gathers() ? Trace(split_, last() + 1, range, i, transfer_.map.taps_last)
                                : Link{pixel, kFill, inner.in.Remainder(pixel)};
    if (link.source != kFill) runs->sources.push_back(link.source * pixel_bytes_);
    if (!gathers()) PushReaders(split_, last() + 1, pixel, 0, 0, runs);
    // Where the axis is steady, nothing changes from one pixel to the next but the offset.
    const bool steady =
        inner.out_stride == 1 && inner.steady_begin <= link.x && link.x < inner.steady_end;
    length = steady ? Min(inner.steady_end - link.x, width - i % width) : 1;
    runs->EndOrMergeStep(link.target * pixel_bytes_, length * pixel_bytes_);
  }
}

std::optional<Transpose> TableWriter::AsTranspose() const {
  const Axis& a = axes_.back();
  const int64_t reach = (a.out - 1) * a.stride + a.taps;
  const bool plain = a.rule == AxisRule::kWindow && a.dilation == 1 && a.out_stride == 1;
  const bool whole = split_ == last() && strips() == 1 && Min(a.out, a.taps) >= kMinTransposed;
  const bool moves =
      a.before == 0 && reach <= a.in && (gathers() ? a.stride > 2 : a.stride == a.taps);
  const bool adds = a.stride >= 2 * kMinTransposed && reach + a.before <= 3 * a.in;
  if (!plain || !whole || pixel_bytes_ != Min(transfer_.value_bytes(), 8)) return std::nullopt;
  if (!(transfer_.adds()
            ? adds && transfer_.element.is_float() && transfer_.direction != Direction::kBlend
            : moves))
    return std::nullopt;
  Transpose plan{a, CeilDiv(Max(reach, a.before + a.in), a.stride), {}};
  for (int64_t x = 0; transfer_.direction == Direction::kMean && x < a.in; ++x)
    plan.readers.push_back(Max<int64_t>(a.ReadersOf(x).count, 1));
  return plan;
}

// A gather's rows count taps fastest, so those that read one part of the image follow each other.
void TableWriter::WriteSection(int64_t section, StepList* rows) const {
  rows->Clear();
  const int64_t row_pixels = axes_[split_].in * axes_[split_].image_stride;
  const int64_t first = section * section_rows_, end = Min(first + section_rows_, rows_);
  for (int64_t row = first; row < end; ++row) {
    Link link{row * row_pixels, kFill};
    if (gathers()) link = Trace(0, split_, {0, axes_[0].out}, row, true);
    if (link.source != kFill) rows->sources.push_back(link.source * pixel_bytes_);
    if (!gathers()) PushReaders(0, split_, link.target, 0, 0, rows);
    rows->EndStep(link.target * pixel_bytes_, 0);
  }
  const auto in_result = [&](const Step& row) {
    return gathers() ? row.target : row.count ? rows->sources[row.first] : 0;
  };
  if (follows_result())
    std::sort(rows->steps.begin(), rows->steps.end(),
              [&](auto a, auto b) { return in_result(a) < in_result(b); });
}

int64_t TableWriter::TapsFrom(int d) const {
  return d > last() ? 1 : axes_[d].taps * TapsFrom(d + 1);
}

bool TableWriter::follows_result() const {
  return !transfer_.map.taps_last && TapsFrom(0) > kMostStreams;
}

void TableWriter::PushReaders(int d, int end, int64_t pixel, int64_t offset, int64_t tap,
                              StepList* list) const {
  if (d == end && transfer_.direction == Direction::kBlend)
    list->taps.push_back(tap * TapsFrom(end));
  if (d == end) return list->sources.push_back(offset * pixel_bytes_);
  const Axis& axis = axes_[d];
  const auto readers = axis.ReadersOf(axis.in.Remainder(axis.image_stride.Quotient(pixel)));
  for (int64_t m = 0; m < readers.count; ++m)
    PushReaders(d + 1, end, pixel, offset + axis.Offset(readers, m),
                tap * axis.taps + axis.Tap(readers, m), list);
}

TableWriter::Link TableWriter::Trace(int first, int end, Span range, int64_t index,
                                     bool taps_inside) const {
  int64_t taps[kMaxRank] = {}, positions[kMaxRank] = {};
  for (int d = end - 1; d >= first && taps_inside; --d) taps[d] = Split(axes_[d].taps, &index);
  for (int d = end - 1; d > first; --d) positions[d] = Split(axes_[d].out, &index);
  positions[first] = range.begin + Split<int64_t>(range.size(), &index);
  for (int d = end - 1; d >= first && !taps_inside; --d) taps[d] = Split(axes_[d].taps, &index);
  Link link;
  for (int d = first; d < end; ++d) {
    const Axis& a = axes_[d];
    link.x = a.Source(taps[d], positions[d]);
    link.target += taps[d] * a.tap_stride + positions[d] * a.out_stride;
    link.source =
        link.x == kFill || link.source == kFill ? kFill : link.source + link.x * a.image_stride;
  }
  return link;
}

}  // namespace imgops::cpu
