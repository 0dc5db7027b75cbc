#include "cc/cpu/local/plan.h"

#include <cmath>

namespace imgops::cpu {
namespace {

// The linked rows of a strip stay in the second cache.
constexpr int64_t kLinkedBytes = 384 << 10;
// Neighbouring strips read the same rim, which so many windows outweigh.
constexpr int64_t kMinWindowsPerStrip = 4;
constexpr int64_t kMaxLinks = 1 << 20;

// How many of `limit` steps of `step` it takes to cover `distance`.
int64_t Steps(int64_t distance, int64_t step, int64_t limit) {
  return distance <= 0 ? 0 : Min(CeilDiv(distance, step), limit);
}

Work WorkOf(const LocalCall& call, int vector_bytes, bool along_pixels) {
  const LocalMap& map = call.map;
  const auto size = [&](LocalTensor tensor) {
    return 1.0 * map.images * map.pixels(tensor) * map.channels(tensor);
  };
  const double lanes = vector_bytes / Element{call.scalar}.real().bytes(),
               weights = size(LocalTensor::kWeights);
  const double values = weights + size(LocalTensor::kValues) + size(LocalTensor::kImage);
  Work work = Work().Add(kByte, values * Element{call.scalar}.bytes());
  work.Add(kTransposedValue, along_pixels == map.channels_last ? values : 0);
  if (!along_pixels)
    return work.Add(kWeight, weights)
        .Add(kChannelProducts, weights * std::ceil(map.group_channels / lanes));
  // Each tap that an end of the row cuts off begins another vector.
  const double share =
      1 / lanes + 1.0 * map.windows[2].taps / Max<int64_t>(map.side(LocalTensor::kValues, 2), 1);
  return work.Add(kPixelProducts, weights * map.group_channels * share);
}

bool GoesAlongPixels(const LocalCall& call, int vector_bytes, Method allowed) {
  const Axis& a = call.map.windows[2];
  const double reach = (1.0 * a.in + a.out + 1.0 * a.taps * a.dilation) * call.map.upsample[2];
  if (a.stride > 1 || reach > kMaxArgument || call.map.group_channels == 0) return false;
  if (allowed != Method::kFastest) return allowed == Method::kTranspose;
  return WorkOf(call, vector_bytes, true).nanoseconds() <
         WorkOf(call, vector_bytes, false).nanoseconds();
}

LocalCall WithRepeats(LocalCall call, int64_t n) {
  if (n == 1) return call;
  Axis& a = call.map.windows[2];
  a = Axis::Window(a.in * n, a.out * n, a.before * n, a.taps, 1, a.dilation * n);
  a.SetStrides(/*image=*/1, /*position=*/1, /*tap=*/0);
  call.map.upsample[2] = 1;
  return call;
}

}  // namespace

LocalPlan::LocalPlan(const LocalCall& given, int vector_bytes, Method allowed)
    : along_pixels(GoesAlongPixels(given, vector_bytes, allowed)),
      repeats(along_pixels ? given.map.upsample[2] : 1),
      work(WorkOf(given, vector_bytes, along_pixels)),
      call(WithRepeats(given, repeats)),
      spreads(call.written == LocalTensor::kImage),
      period(spreads ? call.map.windows[2].stride : call.map.upsample[2]),
      linked_step(spreads ? call.map.upsample[2] : call.map.windows[2].stride),
      axes_{call.map.axis<int64_t>(0), call.map.axis<int64_t>(1), call.map.axis<int64_t>(2)} {
  const LocalMap& map = call.map;
  const double channels =
      map.channels(LocalTensor::kValues) + spreads * map.channels(LocalTensor::kWeights);
  const double own_channels = map.channels(call.written);
  const double column_values = channels * MostLinks(0) * MostLinks(1) * linked_step / period;
  const double fitting = kLinkedBytes / sizeof(float) / (column_values + own_channels);
  const double least = kMinWindowsPerStrip * (1.0 + Reach(2) / linked_step) * period;
  const int64_t width = map.side(call.written, 2);
  const int64_t most = Clamp<int64_t>(kMaxLinks / MostLinks(2), 1, width);
  strip_columns_ = CeilDiv(width, CeilDiv<int64_t>(width, Min<double>(Max(fitting, least), most)));
  strip_columns_ = CeilDiv(strip_columns_, repeats) * repeats;
}

int64_t LocalPlan::rows() const {
  return call.map.images * call.map.side(call.written, 0) * call.map.side(call.written, 1);
}

int64_t LocalPlan::MostLinks(int d) const {
  const Axis& windows = call.map.windows[d];
  if (!spreads) return windows.taps;
  return (call.map.inside ? 2 * windows.taps - 1 : windows.max_readers) * call.map.upsample[d];
}

int64_t LocalPlan::Reach(int d) const {
  const Axis& windows = call.map.windows[d];
  const int64_t span = (windows.taps - 1) * windows.dilation * (spreads && call.map.inside ? 2 : 1);
  if (!spreads) return Clamp<int64_t>(windows.in, 1, span + 1);
  return Min<int64_t>(span / windows.stride + 1, windows.out) * call.map.upsample[d];
}

void LocalPlan::ListLinks(int d, int64_t position, std::vector<Link<int64_t>>* links) const {
  const LocalAxis<int64_t>& axis = axes_[d];
  if (spreads) {
    const Readers<int64_t> readers = axis.ReadersOf(position);
    for (int64_t m = 0; m < readers.count; ++m) {
      const auto [window, tap] = axis.Reader(position, readers, m);
      for (int64_t i = 0; i < axis.upsample; ++i)
        links->push_back({window * axis.upsample + i, tap});
    }
    return;
  }
  const int64_t start = axis.Start(axis.upsample.Quotient(position)), taps = axis.windows.taps;
  const int64_t end = Steps(axis.windows.in - start, axis.dilation, taps);
  for (int64_t tap = Steps(-start, axis.dilation, taps); tap < end; ++tap) {
    links->push_back({start + tap * axis.dilation, tap});
  }
}

// How many taps each end of the row cuts off. Each count only grows or only shrinks along the row,
// and columns of one zone that lie whole periods apart have the same links, shifted.
std::pair<int64_t, int64_t> LocalPlan::Zone(int64_t column) const {
  const Axis& a = call.map.windows[2];
  const auto taps = [&](int64_t distance) { return Steps(distance, a.dilation, a.taps + 1); };
  if (!spreads) {
    const int64_t start = axes_[2].upsample.Quotient(column) * a.stride - a.before;
    return {taps(-start), Steps(a.in - start, a.dilation, a.taps)};
  }
  if (call.map.inside) return {taps(column + 1), taps(a.in - column)};
  const int64_t past_first = column + a.before;
  return {Steps(past_first + 1, a.dilation, a.taps), taps(past_first - (a.out - 1) * a.stride)};
}

void LocalPlan::PlanStrip(int64_t number, Strip* strip) const {
  const int64_t begin = number * strip_columns_;
  const int64_t end = Min(begin + strip_columns_, call.map.side(call.written, 2));
  Span linked{INT64_MAX, 0};
  strip->runs.clear(), strip->links.clear();
  for (int64_t first = begin; first < end;) {
    const auto zone = Zone(first);
    int64_t zone_end = first + 1;
    for (int64_t beyond = end; zone_end < beyond;) {
      const int64_t middle = zone_end + (beyond - zone_end) / 2;
      Zone(middle) == zone ? zone_end = middle + 1 : beyond = middle;
    }
    for (int64_t column = first; column < Min(first + period, zone_end); ++column) {
      const int64_t count = CeilDiv(zone_end - column, period), link = strip->links.size();
      ListLinks(2, column, &strip->links);
      strip->runs.push_back({column, count, {link, static_cast<int64_t>(strip->links.size())}});
      for (size_t i = link; i < strip->links.size(); ++i) {
        linked.begin = Min(linked.begin, strip->links[i].position);
        linked.end = Max(linked.end, strip->links[i].position + (count - 1) * linked_step + 1);
      }
    }
    first = zone_end;
  }
  strip->columns = {begin, end};
  strip->linked_columns = {Min(linked.begin, linked.end) / repeats * repeats,
                           CeilDiv(linked.end, repeats) * repeats};
}

}  // namespace imgops::cpu
