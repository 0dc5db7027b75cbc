// How one axis of a result reads one axis of an image, in both directions.
//
// Pad, resize and im2col differ only in this rule. Position `o` of the result (and, for im2col,
// kernel tap `tap`) reads image position Source(tap, o); ReadersOf is the inverse relation, which
// lets every element of a gradient gather its own sum.
#pragma once

#include <cstdint>

#include "cc/core/divisor.h"
#include "cc/core/host_device.h"

namespace imgops {

// The source of a position that lies outside the image.
constexpr int kFill = -1;

enum class AxisRule : int32_t {
  kWindow,       // sliding windows; with one tap, constant padding or no change at all
  kEdge,         // clamped to the image
  kPeriodic,     // circular, reflected or symmetric
  kScaleDown,    // scaled in float32 and rounded down
  kScaleRound,   // scaled in float32 and rounded half up
  kScaleCentre,  // pixel centres, in exact integers
};

// The result's pixels that read one image position: two arithmetic progressions of offsets.
// Only a mirror has a second one.
template <class Index>
struct Readers {
  Index count = 0;
  Index first = 0;
  Index first_count = 0;
  Index second = 0;
  Index first_tap = 0;
};

template <class Index>
struct AxisMap {
  AxisRule rule = AxisRule::kWindow;
  Divisor<Index> in, out, taps;
  Index before = 0;

  // In pixels: between neighbours in the image, and between positions and taps in the result.
  Divisor<Index> image_stride, out_stride, tap_stride;
  // Between successive readers of one image position.
  Index reader_stride = 0;

  // kWindow. The solutions of o * stride + tap * dilation = t lie tap_step taps and out_step
  // positions apart; `inverse` is that of out_step modulo tap_step.
  Index stride = 1, dilation = 1, inverse = 0;
  Divisor<Index> gcd, tap_step, out_step;

  // kPeriodic. A period walks up `rising` pixels from `origin`; the rest walks down from `turn`.
  Divisor<Index> period;
  Index phase = 0, origin = 0, rising = 0, turn = 0;

  // kScaleDown and kScaleRound.
  float ratio = 0, inverse_ratio = 0;

  IMGOPS_INLINE Index Source(Index tap, Index o) const {
    switch (rule) {
      case AxisRule::kWindow: {
        const Index x = o * stride + tap * dilation - before;
        return 0 <= x && x < in ? x : kFill;
      }
      case AxisRule::kEdge:
        return Clamp<Index>(o - before, 0, in - 1);
      case AxisRule::kPeriodic: {
        const Index r = period.Remainder(o + phase);
        return r < rising ? origin + r : turn - r;
      }
      case AxisRule::kScaleCentre:
        return out.Quotient((2 * o + 1) * in) >> 1;
      default:
        return ScaledSource(o);
    }
  }

  IMGOPS_INLINE Readers<Index> ReadersOf(Index x) const {
    switch (rule) {
      case AxisRule::kWindow:
        return WindowReaders(x);
      case AxisRule::kPeriodic:
        return PeriodicReaders(x);
      default: {
        const Index begin = FirstReader(x);
        const Index count = FirstReader(x + 1) - begin;
        return {count, begin * out_stride, count};
      }
    }
  }

  // The offset, in the result's pixels, of reader number `m`.
  IMGOPS_INLINE Index Offset(const Readers<Index>& readers, Index m) const {
    return m < readers.first_count ? readers.first + m * reader_stride
                                   : readers.second + (m - readers.first_count) * reader_stride;
  }

  IMGOPS_INLINE Index Tap(const Readers<Index>& readers, Index m) const {
    return readers.first_tap + m * tap_step;
  }

 private:
  IMGOPS_INLINE Index ScaledSource(Index o) const {
    const float t = ratio * static_cast<float>(o);
    const Index whole = static_cast<Index>(t);
    const bool round_up = rule == AxisRule::kScaleRound && t - static_cast<float>(whole) >= 0.5f;
    return Min<Index>(whole + round_up, in - 1);
  }

  // For the rules that never step back: the first position whose source is at least `x`.
  IMGOPS_INLINE Index FirstReader(Index x) const {
    if (x == 0) return 0;
    if (x == in) return out;
    if (rule == AxisRule::kEdge) return Clamp<Index>(x + before, 0, out);
    if (rule == AxisRule::kScaleCentre) return in.Quotient(2 * x * out + (in - 1)) >> 1;
    // Rounding makes the inverse a guess, which the forward rule then corrects.
    const float edge = static_cast<float>(x) - (rule == AxisRule::kScaleRound ? 0.5f : 0.0f);
    Index o = Min<Index>(static_cast<Index>(edge * inverse_ratio + 0.999f), out);
    while (o > 0 && ScaledSource(o - 1) >= x) --o;
    while (o < out && ScaledSource(o) < x) ++o;
    return o;
  }

  IMGOPS_INLINE Readers<Index> WindowReaders(Index x) const {
    Index t = x + before;
    if (t < 0) return {};
    if (gcd != 1) {
      if (gcd.Remainder(t) != 0) return {};
      t = gcd.Quotient(t);
    }
    Index tap = 0, o = t;
    if (tap_step != 1) {
      tap = tap_step.Remainder(t);
      if (inverse != 1) tap = tap_step.Remainder(tap * inverse);
      if (tap >= taps || tap * out_step > t) return {};
      o = tap_step.Quotient(t - tap * out_step);
    }
    const Index skipped = o < out ? 0 : out_step.Quotient(o - out) + 1;
    const Index count = Min(out_step.Quotient(o), tap_step.Quotient(taps - 1 - tap)) + 1 - skipped;
    if (count <= 0) return {};
    tap += skipped * tap_step;
    o -= skipped * out_step;
    return {count, tap * tap_stride + o * out_stride, count, 0, tap};
  }

  IMGOPS_INLINE Readers<Index> PeriodicReaders(Index x) const {
    Readers<Index> readers;
    const Index up = x - origin, down = turn - x;
    if (0 <= up && up < rising) readers.first_count = Visits(up, &readers.first);
    readers.count = readers.first_count;
    if (rising <= down && down < period) readers.count += Visits(down, &readers.second);
    return readers;
  }

  // How often the result passes point `r` of the period, and where it first does.
  IMGOPS_INLINE Index Visits(Index r, Index* offset) const {
    const Index o = r < phase ? r - phase + period : r - phase;
    if (o >= out) return 0;
    *offset = o * out_stride;
    return period.Quotient(out - 1 - o) + 1;
  }
};

// An AxisMap as the host builds it, with the facts that planning needs.
struct Axis : AxisMap<int64_t> {
  // Between these image positions, a step in the image moves every reader by one position.
  int64_t steady_begin = 0, steady_end = 0;
  // No image position has more readers.
  int64_t max_readers = 1;

  static Axis Identity(int64_t size);
  static Axis Window(int64_t in, int64_t out, int64_t before, int64_t taps = 1, int64_t stride = 1,
                     int64_t dilation = 1);
  static Axis Edge(int64_t in, int64_t before, int64_t after);
  static Axis Mirror(int64_t in, int64_t before, int64_t after, bool repeat_edge);
  static Axis Circular(int64_t in, int64_t before, int64_t after);
  static Axis Scale(int64_t in, int64_t out, AxisRule rule);

  void SetStrides(int64_t image, int64_t position, int64_t tap);
  bool IsIdentity() const;

  // Whether every intermediate value of the rule is safe in 32 bits.
  bool FitsInt32() const;
  template <class Index>
  AxisMap<Index> As() const;
};

}  // namespace imgops
