#include "cc/cpu/map/sweep.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace imgops::cpu {
namespace {

constexpr int kMaxAxes = kMaxRank + 2;
// What a thread takes at a time, and what a band's sums may fill of the L2 cache.
constexpr int64_t kWorkValues = 64 << 10;
// Rough counts of cycles: to start a line, and per value if that is adjacent to the last in neither
// tensor, in the target, or in both.
constexpr double kLineCost = 16, kScatteredCost = 1.5, kGatheredCost = 1, kAdjacentCost = 0.15;
// A side that is adjacent in both tensors is kept this much longer, for the memory's sake.
constexpr double kAdjacentBonus = 16;
// A segment that is shorter than this is not worth a line of its own.
constexpr int64_t kMinSegment = 24;

// Side 2 * d holds the taps of axis d, and the next side its positions.
using Box = std::array<Span, 2 * kMaxAxes>;

// `count` values in a row, whose sources begin at `x` and lie `step` apart.
struct Segment {
  int64_t x, step, count;
};

bool Scales(const Axis& axis) { return axis.rule >= AxisRule::kScaleDown; }

// A line then takes one value of each period.
bool HasShortPeriod(const Axis& axis) {
  return axis.rule == AxisRule::kPeriodic && axis.rising < kMinSegment;
}

// For any rule but kWindow.
Segment SegmentAt(const Axis& axis, int64_t o) {
  const int64_t x = axis.Source(0, o);
  if (axis.rule == AxisRule::kPeriodic) {
    const int64_t r = axis.period.Remainder(o + axis.phase);
    return r < axis.rising ? Segment{x, 1, axis.rising - r} : Segment{x, -1, axis.period - r};
  }
  if (axis.rule == AxisRule::kEdge && x == o - axis.before && x < axis.in - 1) {
    return {x, 1, axis.in - 1 - x};
  }
  const Readers<int64_t> readers = axis.ReadersOf(x);
  return {x, 0, axis.out_stride.Quotient(readers.first) + readers.count - o};
}

// The values of a segment whose sources lie in `clip`.
Span Within(const Segment& segment, Span clip) {
  const auto before = [&](int64_t distance) {
    if (distance <= 0) return int64_t{0};
    const int64_t step = std::abs(segment.step);
    return distance > (segment.count - 1) * step ? segment.count : CeilDiv(distance, step);
  };
  if (segment.step < 0)
    return {before(segment.x + 1 - clip.end), before(segment.x + 1 - clip.begin)};
  return {before(clip.begin - segment.x), before(clip.end - segment.x)};
}

// Source() for many positions of an axis that scales, without its divisions.
void ListSources(const Axis& axis, Span positions, int32_t* sources) {
  const int count = positions.size();
  if (axis.rule == AxisRule::kScaleCentre) {
    // The dividends stay under 2^45, so with a half added, a double's quotient rounds down rightly.
    const int32_t first = axis.Source(0, positions.begin);
    const double rest = (2 * positions.begin + 1) * axis.in % (2 * axis.out) + 0.5;
    const double step = 2.0 * axis.in, inverse = 0.5 / axis.out;
    for (int i = 0; i < count; ++i)
      sources[i] = first + static_cast<int32_t>((rest + i * step) * inverse);
  } else {
    // ScaledSource() in 32 bits, which vectorises.
    const int32_t first = positions.begin, last = axis.in - 1;
    const float ratio = axis.ratio, half = axis.rule == AxisRule::kScaleRound ? 0.5f : 2;
    for (int i = 0; i < count; ++i) {
      const float t = ratio * static_cast<float>(first + i);
      const int32_t whole = Min(t, 0x1p31f - 128);
      const int32_t x = Min(whole + (t - static_cast<float>(whole) >= half), last);
      sources[i] = t < 0x1p31f ? x : last;
    }
  }
}

class Walk {
 public:
  // Without `outside`, the image is the target.
  Walk(const std::vector<Axis>& axes, const Sweep::Visitor& inside, const Sweep::Visitor* outside)
      : axes_(axes), sides_(2 * axes.size()), inside_(inside), outside_(outside) {
    int64_t taps = 1;
    for (int d = axes.size() - 1; d >= 0; taps *= axes[d--].taps) {
      const Axis& axis = axes[d];
      box_[2 * d] = {0, axis.taps};
      box_[2 * d + 1] = {0, axis.out};
      // A step that leaves the image is never taken inside it, and may be too large to multiply.
      const auto in_image = [&](int64_t step) {
        return Min<int64_t>(step, axis.in) * axis.image_stride;
      };
      steps_[2 * d] = {in_image(axis.dilation), axis.tap_stride, taps};
      steps_[2 * d + 1] = {in_image(axis.stride), axis.out_stride, 0};
      clips_[d] = {0, axis.in};
    }
    // The smaller tensor is read again and again, so the cache forgives it more.
    const double growth = 1.0 * axes[0].out_stride / axes[0].image_stride;
    const double image_weight = Clamp(growth, 1 / kAdjacentBonus, kAdjacentBonus);
    for (int side = 0; side < sides_; ++side) {
      const Axis& axis = axes[side / 2];
      const Offsets& step = steps_[side];
      const bool copies =
          axis.rule == AxisRule::kWindow || (!Scales(axis) && axis.in >= kMinSegment);
      const bool adjacent = copies && step.image == 1 && step.result == 1;
      costs_[side] = adjacent                                    ? kAdjacentCost
                     : (outside ? step.result : step.image) == 1 ? kGatheredCost
                                                                 : kScatteredCost;
      widths_[side] =
          (taps > 1 ? Min<double>(step.image * image_weight, step.result) : step.result) /
          (adjacent ? kAdjacentBonus : 1);
    }
  }

  // Leaves out the values whose source along axis d is not in `range`.
  void Clip(int d, Span range) {
    clips_[d] = range;
    const Axis& axis = axes_[d];
    if (axis.rule == AxisRule::kWindow || axis.rule == AxisRule::kPeriodic) return;
    const auto first = axis.ReadersOf(range.begin), last = axis.ReadersOf(range.end - 1);
    box_[2 * d + 1] = {first.first / axis.out_stride, last.first / axis.out_stride + last.count};
  }

  void KeepHalf(bool second) {
    Span& side = box_[WidestSide()];
    (second ? side.begin : side.end) = side.begin + side.size() / 2;
  }

  void Run() {
    int64_t values = 1;
    for (int d = 0; 2 * d < sides_; ++d) {
      if (!outside_ && !Tighten(d)) return;
      values *= box_[2 * d].size() * box_[2 * d + 1].size();
      if (values == 0) return;
    }
    if (values <= kBoxValues) return VisitBox();
    const Box whole = box_;
    KeepHalf(false);
    Run();
    box_ = whole;
    KeepHalf(true);
    Run();
  }

 private:
  // Halving this one keeps long the sides that are dense in either tensor.
  int WidestSide() const {
    int widest = 0;
    double most = 0;
    for (int side = 0; side < sides_; ++side) {
      const double width = box_[side].size() * widths_[side];
      if (box_[side].size() > 1 && width > most) most = width, widest = side;
    }
    return widest;
  }

  int CheapestSide() const {
    int cheapest = 1;
    double least = kLineCost + kScatteredCost;
    for (int side = 0; side < sides_; ++side) {
      const Axis& axis = axes_[side / 2];
      const double lines = HasShortPeriod(axis) ? int64_t{axis.period} : 1;
      const double cost = kLineCost * lines / box_[side].size() + costs_[side];
      if (box_[side].size() > 1 && cost <= least) least = cost, cheapest = side;
    }
    return cheapest;
  }

  // Cuts off what cannot reach the clip along axis d. Returns whether anything might.
  bool Tighten(int d) {
    const Axis& axis = axes_[d];
    Span &taps = box_[2 * d], &positions = box_[2 * d + 1];
    const Span clip = clips_[d];
    if (axis.rule == AxisRule::kWindow) {
      const auto tighten = [&](Span& own, int64_t step, Span other, int64_t other_step) {
        const int64_t x = own.begin * step + other.begin * other_step - axis.before;
        const Span kept =
            Within({x, step, own.size()}, {clip.begin - (other.size() - 1) * other_step, clip.end});
        own = {own.begin + kept.begin, own.begin + kept.end};
        return own.size() > 0;
      };
      return tighten(positions, axis.stride, taps, axis.dilation) &&
             tighten(taps, axis.dilation, positions, axis.stride);
    }
    if (axis.rule != AxisRule::kPeriodic || positions.size() >= axis.period) return true;
    for (int64_t o = positions.begin; o < positions.end;) {
      Segment segment = SegmentAt(axis, o);
      o += segment.count = Min(segment.count, positions.end - o);
      if (Within(segment, clip).size() > 0) return true;
    }
    return false;
  }

  // Multiplies the starts by the box's extent along axis d.
  void SpreadStarts(int d) {
    const Axis& axis = axes_[d];
    starts_.swap(earlier_), empty_starts_.swap(earlier_empty_);
    starts_.clear(), empty_starts_.clear();
    const auto spread = [](const std::vector<Offsets>& from, std::vector<Offsets>& to,
                           int64_t image, int64_t result, int64_t tap) {
      for (const Offsets& at : from) {
        Offsets& next = to.emplace_back();
        next.image = at.image + image, next.result = at.result + result, next.tap = at.tap + tap;
      }
    };
    for (int64_t tap = box_[2 * d].begin; tap < box_[2 * d].end; ++tap) {
      for (int64_t o = box_[2 * d + 1].begin; o < box_[2 * d + 1].end; ++o) {
        const int64_t x = axis.Source(tap, o), to = tap * axis.tap_stride + o * axis.out_stride;
        if (clips_[d].begin <= x && x < clips_[d].end) {
          spread(earlier_, starts_, x * axis.image_stride, to, tap * steps_[2 * d].tap);
        } else if (outside_) {
          spread(earlier_, empty_starts_, 0, to, 0);
        }
        spread(earlier_empty_, empty_starts_, 0, to, 0);
      }
    }
  }

  void VisitBox() {
    const int side = CheapestSide(), d = side / 2;
    starts_.assign(1, {}), empty_starts_.clear();
    for (int other = sides_ / 2 - 1; other >= 0; --other) {
      if (other != d) SpreadStarts(other);
    }
    const Axis& axis = axes_[d];
    const Span along = box_[side], across = box_[side ^ 1];
    const Offsets step = steps_[side], row_step = steps_[side ^ 1];
    const Offsets shift{0, along.begin * step.result + across.begin * row_step.result,
                        along.begin * step.tap + across.begin * row_step.tap};
    if (!empty_starts_.empty()) {
      (*outside_)({empty_starts_, shift, step, along.size(), across.size(), row_step});
    }
    if (starts_.empty()) return;
    if (axis.rule == AxisRule::kWindow) return VisitWindows(side, shift);
    if (Scales(axis) && axis.out < kMinSegment * axis.in) {
      ListSources(axis, along, places_);
      return inside_({starts_, shift, step, along.size(), 1, {}, places_});
    }
    if (HasShortPeriod(axis)) {
      for (int64_t i = 0; i < Min<int64_t>(axis.period, along.size()); ++i) {
        const Segment same{axis.Source(0, along.begin + i), 0,
                           CeilDiv<int64_t>(along.size() - i, axis.period)};
        VisitSegment(d, same, shift + step * i, step * axis.period);
      }
      return;
    }
    for (int64_t done = 0; done < along.size();) {
      Segment segment = SegmentAt(axis, along.begin + done);
      segment.count = Min(segment.count, along.size() - done);
      VisitSegment(d, segment, shift + step * done, step);
      done += segment.count;
    }
  }

  // The rows that lie wholly inside go together.
  void VisitWindows(int side, Offsets shift) const {
    const int d = side / 2;
    const Axis& axis = axes_[d];
    const int64_t count = box_[side].size(), rows = box_[side ^ 1].size();
    const int64_t x_step = side % 2 ? axis.stride : axis.dilation;
    const int64_t x_row_step = side % 2 ? axis.dilation : axis.stride;
    const int64_t x = box_[side].begin * x_step + box_[side ^ 1].begin * x_row_step - axis.before;
    const Offsets step = steps_[side], row_step = steps_[side ^ 1];
    const Span whole =
        Within({x, x_row_step, rows}, {clips_[d].begin, clips_[d].end - (count - 1) * x_step});
    for (int64_t row = 0; row < rows; ++row) {
      Offsets first = shift + row_step * row;
      if (row == whole.begin && whole.size() > 0) {
        first.image = (x + row * x_row_step) * axis.image_stride;
        inside_({starts_, first, step, count, whole.size(), row_step});
        row = whole.end - 1;
      } else {
        VisitSegment(d, {x + row * x_row_step, x_step, count}, first, step);
      }
    }
  }

  // The segment, and not `shift` or `step`, says where the line lies in the image.
  void VisitSegment(int d, const Segment& segment, Offsets shift, Offsets step) const {
    const Span inside = Within(segment, clips_[d]);
    const int64_t stride = axes_[d].image_stride;
    const auto visit = [&](const Sweep::Visitor& visitor, Span part, int64_t x = 0) {
      if (part.size() == 0) return;
      Offsets first = shift + step * part.begin;
      first.image = x * stride;
      visitor({starts_, first, step, part.size()});
    };
    step.image = Min<int64_t>(segment.step, axes_[d].in) * stride;
    visit(inside_, inside, segment.x + inside.begin * segment.step);
    if (outside_)
      visit(*outside_, {0, inside.begin}), visit(*outside_, {inside.end, segment.count});
  }

  const std::vector<Axis>& axes_;
  const int sides_;
  const Sweep::Visitor &inside_, *outside_;
  Box box_ = {};
  Span clips_[kMaxAxes];
  // For a rule other than kWindow, the step in the image is that of a rising segment.
  Offsets steps_[2 * kMaxAxes];
  double costs_[2 * kMaxAxes], widths_[2 * kMaxAxes];
  std::vector<Offsets> starts_, empty_starts_, earlier_, earlier_empty_;
  int32_t places_[kBoxValues];
};

}  // namespace

Sweep::Sweep(const IndexMap& map, int64_t pixel_values) {
  const int64_t plane_values = map.image_pixels() * pixel_values;
  axes_.reserve(map.rank() + 2);
  axes_.push_back(Axis::Identity(map.planes));
  axes_[0].SetStrides(plane_values, map.out_pixels() * pixel_values, 0);
  for (Axis axis : map.axes) {
    axis.SetStrides(axis.image_stride * pixel_values, axis.out_stride * pixel_values,
                    axis.tap_stride * pixel_values);
    axes_.push_back(axis);
  }
  if (pixel_values > 1) axes_.push_back(Axis::Identity(pixel_values));
  while (map.planes * axes_[0].out_stride >> depth_ > kWorkValues) ++depth_;

  if (plane_values == 0) return;  // a pad of nothing, which has no bands
  // Where pixels have many readers, bands are smaller, but never so small as to shorten lines.
  const int64_t readers = Max<int64_t>(CeilDiv(map.out_pixels(), map.image_pixels()), 1);
  const int64_t band_values = Max(kWorkValues / readers, Min(plane_values, 4 * kBoxValues));
  while (axes_[band_axis_].image_stride > band_values) outer_slices_ *= axes_[band_axis_++].in;
  thickness_ = band_values / axes_[band_axis_].image_stride;
  bands_per_slice_ = CeilDiv<int64_t>(axes_[band_axis_].in, thickness_);
}

void Sweep::WalkPiece(int64_t piece, const Visitor& inside, const Visitor& outside) const {
  Walk walk(axes_, inside, &outside);
  for (int bit = depth_ - 1; bit >= 0; --bit) walk.KeepHalf(piece >> bit & 1);
  walk.Run();
}

Span Sweep::Band(int64_t band) const {
  const Axis& axis = axes_[band_axis_];
  const int64_t slice = band / bands_per_slice_, first = band % bands_per_slice_ * thickness_;
  return {(slice * axis.in + first) * axis.image_stride,
          (slice * axis.in + Min<int64_t>(first + thickness_, axis.in)) * axis.image_stride};
}

void Sweep::WalkBand(int64_t band, const Visitor& inside) const {
  Walk walk(axes_, inside, nullptr);
  const Span values = Band(band);
  for (size_t d = 0; d <= band_axis_; ++d) {
    const auto position = [&](int64_t value) {
      return value / axes_[d].image_stride % axes_[d].in;
    };
    walk.Clip(d, {position(values.begin), position(values.end - 1) + 1});
  }
  walk.Run();
}

}  // namespace imgops::cpu
