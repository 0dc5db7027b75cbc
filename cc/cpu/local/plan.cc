#include "cc/cpu/local/plan.h"

#include <cmath>

namespace imgops::cpu {
namespace {

// The linked rows of a strip stay in the second cache.
constexpr int64_t kLinkedBytes = 384 << 10;
// Neighbouring strips read the same rim, which so many windows outweigh.
constexpr int64_t kMinWindowsPerStrip = 4;
// A dilation leaves a run fewer pixels, which must still keep the multipliers busy.
constexpr int64_t kMinPixelsForTeeth = 4;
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
  const double lanes = vector_bytes / Element{call.scalar}.real().bytes();
  const double weights = size(LocalTensor::kWeights), width = map.side(LocalTensor::kValues, 2);
  const double values = weights + size(LocalTensor::kValues) + size(LocalTensor::kImage);
  // A spread keeps several rows of its weights, in narrow strips whose rims overlap.
  const double again = call.written == LocalTensor::kImage ? weights / 2 : 0;
  Work work = Work().Add(kByte, values * Element{call.scalar}.bytes());
  if (along_pixels == map.channels_last) work.Add(kTransposedValue, values + again);
  const double vectors = weights / Max(width, 1.0) * 2 * std::ceil(width / lanes / 2);
  if (along_pixels) return work.Add(kPixelProducts, vectors * (map.group_channels + 1));
  work.Add(call.written == LocalTensor::kWeights ? kScore : kWeight, weights);
  return work.Add(kChannelProducts, weights * std::ceil(map.group_channels / lanes));
}

bool GoesAlongPixels(const LocalCall& call, int vector_bytes, Method allowed) {
  const Axis& a = call.map.windows[2];
  const double reach = (1.0 * a.in + a.out + 1.0 * a.taps * a.dilation) * call.map.upsample[2];
  if (a.stride > 1 || call.map.inside || reach > kMaxArgument || call.map.group_channels == 0)
    return false;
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

// Makes a run of every `step`th of the strip's columns within `columns`, for each remainder.
template <class CombMaker>
void AddRuns(Span columns, ColumnRun run, Strip* strip, const CombMaker& add_combs) {
  const Span own = strip->columns.Inside(-columns.begin, columns.size());
  for (run.first = own.begin; run.first < Min(own.begin + run.step, own.end); ++run.first) {
    run.count = CeilDiv(own.end - run.first, run.step), run.combs.begin = strip->combs.size();
    add_combs(run);
    run.combs.end = strip->combs.size();
    strip->runs.push_back(run);
  }
}

// Of the linked columns, only those in `existing` take part.
void AddComb(const ColumnRun& run, Comb comb, Span existing, Strip* strip) {
  const int64_t places = run.count + comb.teeth - 1, step = run.linked_step;
  const auto place = [&](int64_t column) { return Steps(column - comb.linked, step, places); };
  comb.inside = step == 0 ? Span{0, places} : Span{place(existing.begin), place(existing.end)};
  strip->combs.push_back(comb);
  if (comb.inside.size() == 0) return;
  auto& [begin, end] = strip->linked_columns;
  begin = Min(begin, comb.linked + comb.inside.begin * step);
  end = Max(end, comb.linked + (comb.inside.end - 1) * step + 1);
}

}  // namespace

LocalPlan::LocalPlan(const LocalCall& given, int vector_bytes, Method allowed)
    : along_pixels(GoesAlongPixels(given, vector_bytes, allowed)),
      repeats(along_pixels ? given.map.upsample[2] : 1),
      work(WorkOf(given, vector_bytes, along_pixels)),
      call(WithRepeats(given, repeats)),
      spreads(call.written == LocalTensor::kImage),
      axes{call.map.axis<int64_t>(0), call.map.axis<int64_t>(1), call.map.axis<int64_t>(2)},
      rows(call.map.images * call.map.side(call.written, 0) * call.map.side(call.written, 1)) {
  const LocalMap& map = call.map;
  const int64_t stride = map.windows[2].stride, upsample = map.upsample[2];
  const int64_t period = spreads ? stride : upsample, linked_step = spreads ? upsample : stride;
  const bool in_place = along_pixels && !map.channels_last && call.scalar >= Scalar::kFloat;
  const double kept_weights = spreads * !in_place * map.channels(LocalTensor::kWeights);
  const double channels = map.channels(LocalTensor::kValues) + kept_weights;
  const double own_channels = map.channels(call.written);
  const double column_values = channels * MostLinks(0) * MostLinks(1) * linked_step / period;
  const double fitting = kLinkedBytes / sizeof(float) / (column_values + own_channels);
  const double least = kMinWindowsPerStrip * (1.0 + Reach(2) / linked_step) * period;
  const int64_t width = map.side(call.written, 2);
  const int64_t most = Clamp<int64_t>(kMaxLinks / MostLinks(2), 1, width);
  strip_columns_ = CeilDiv(width, CeilDiv<int64_t>(width, Min<double>(Max(fitting, least), most)));
  strip_columns_ = CeilDiv(strip_columns_, repeats) * repeats;
  has_teeth_ =
      !along_pixels && strip_columns_ / period / map.windows[2].out_step >= kMinPixelsForTeeth;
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
  const LocalAxis<int64_t>& axis = axes[d];
  const Readers<int64_t> readers = spreads ? axis.ReadersOf(position) : Readers<int64_t>{};
  for (int64_t m = 0, u = axis.upsample; m < readers.count; ++m) {
    const auto [window, tap] = axis.Reader(position, readers, m);
    for (int64_t i = 0; i < u; ++i) links->push_back({window * u + i, tap});
  }
  if (spreads) return;
  const int64_t start = axis.Start(axis.upsample.Quotient(position));
  for (auto [tap, end] = TapsInside(d, start); tap < end; ++tap)
    links->push_back({start + tap * axis.dilation, tap});
}

Span LocalPlan::TapsInside(int d, int64_t start) const {
  const Axis& a = call.map.windows[d];
  return {Steps(-start, a.dilation, a.taps), Steps(a.in - start, a.dilation, a.taps)};
}

// For a filter or a correlation. Windows that have slid inside stay where they are.
void LocalPlan::AddWindows(Span windows, bool moving, Strip* strip) const {
  const Axis& a = call.map.windows[2];
  const int64_t u = call.map.upsample[2], apart = has_teeth_ || !moving ? int64_t{a.out_step} : 1;
  const int64_t combs = has_teeth_ && moving ? Min(a.tap_step, a.taps) : a.taps;
  const ColumnRun kind{0, 0, apart * u, moving * apart * a.stride, combs, 0, false, {}};
  AddRuns({windows.begin * u, windows.end * u}, kind, strip, [&](const ColumnRun& run) {
    const int64_t start = axes[2].Start(run.first / u);
    for (int64_t tap = 0; tap < combs; ++tap)
      AddComb(run, {start + tap * a.dilation, tap, CeilDiv(a.taps - tap, combs)}, {0, a.in}, strip);
  });
}

// For a spread. Reader m of a column lies m steps on among the taps, and as many steps back among
// the windows.
void LocalPlan::AddReaders(Span windows, Strip* strip) const {
  const Axis& a = call.map.windows[2];
  const int64_t u = call.map.upsample[2], apart = has_teeth_ ? int64_t{a.out_step} : 1;
  const ColumnRun kind{0, 0, apart * a.stride, apart * u, has_teeth_ * -a.tap_step, 0, false, {}};
  AddRuns({0, a.in}, kind, strip, [&](const ColumnRun& run) {
    const int64_t place = run.first + a.before,
                  tap = place / a.gcd % a.tap_step * a.inverse % a.tap_step;
    if (place % a.gcd != 0) return;
    const int64_t window = (place - tap * a.dilation) / a.stride;
    const int64_t readers = Steps(a.taps - tap, a.tap_step, a.taps);
    const int64_t first = Steps(window + 1 - windows.end, a.out_step, readers);
    const int64_t last_window = window + (run.count - 1) * apart;
    const int64_t end = Steps(last_window + 1 - windows.begin, a.out_step, readers);
    for (int64_t m = end - 1, teeth = has_teeth_ ? end - first : 1; m >= first; m -= teeth) {
      Comb comb{(window - m * a.out_step) * u, tap + m * a.tap_step, teeth};
      for (int64_t i = 0; i < u; ++i, ++comb.linked)
        AddComb(run, comb, {windows.begin * u, windows.end * u}, strip);
    }
  });
}

// Adds the windows that have slid inside, onto `columns`.
void LocalPlan::AddSlidReaders(Span windows, Span columns, Strip* strip) const {
  const int64_t d = call.map.windows[2].dilation, u = call.map.upsample[2];
  AddRuns(columns, {0, 0, d, 0, 0, 1, true, {}}, strip, [&](const ColumnRun& run) {
    const int64_t first = windows.begin + ((run.first - windows.begin) % d + d) % d;
    for (int64_t window = first; window < windows.end; window += d) {
      for (int64_t i = 0; i < u; ++i)
        AddComb(run, {window * u + i, (run.first - columns.begin) / d, 1}, {}, strip);
    }
  });
}

void LocalPlan::PlanStrip(int64_t number, Strip* strip) const {
  const Axis& a = call.map.windows[2];
  const int64_t begin = number * strip_columns_, span = a.taps * a.dilation;
  strip->columns = {begin, Min(begin + strip_columns_, call.map.side(call.written, 2))};
  Span& linked = strip->linked_columns = {INT64_MAX, 0};
  strip->runs.clear(), strip->combs.clear();
  const bool inside = call.map.inside;
  const Span moving = inside ? Span{a.before, a.in - span + a.dilation + a.before} : Span{0, a.out};
  spreads ? AddReaders(moving, strip) : AddWindows(moving, true, strip);
  for (const auto& [slid, columns] : {std::pair<Span, Span>{{0, moving.begin}, {0, span}},
                                      {{moving.end, a.out}, {a.in - span, a.in}}}) {
    if (inside) spreads ? AddSlidReaders(slid, columns, strip) : AddWindows(slid, false, strip);
  }
  linked = {Min(linked.begin, linked.end) / repeats * repeats,
            CeilDiv(linked.end, repeats) * repeats};
}

}  // namespace imgops::cpu
