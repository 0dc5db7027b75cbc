#include "cc/core/axis_map.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace imgops {
namespace {

int64_t FloorMod(int64_t a, int64_t b) { return (a % b + b) % b; }

// Extended Euclid, for coprime arguments.
int64_t ModularInverse(int64_t value, int64_t modulus) {
  int64_t remainder = modulus, next_remainder = value % modulus;
  int64_t factor = 0, next_factor = 1;
  while (next_remainder != 0) {
    const int64_t quotient = remainder / next_remainder;
    remainder = std::exchange(next_remainder, remainder - quotient * next_remainder);
    factor = std::exchange(next_factor, factor - quotient * next_factor);
  }
  return FloorMod(factor, modulus);
}

Axis Padded(AxisRule rule, int64_t in, int64_t before, int64_t after) {
  if (before <= 0 && after <= 0) return Axis::Window(in, before + in + after, before);
  Axis axis;
  axis.rule = rule;
  axis.in = in;
  axis.out = before + in + after;
  axis.before = before;
  return axis;
}

}  // namespace

Axis Axis::Identity(int64_t size) { return Window(size, size, 0); }

Axis Axis::Window(int64_t in, int64_t out, int64_t before, int64_t taps, int64_t stride,
                  int64_t dilation) {
  Axis axis;
  axis.in = in;
  axis.out = out;
  axis.taps = taps;
  axis.before = before;
  axis.stride = out == 1 ? 1 : stride;
  axis.dilation = taps == 1 ? 1 : dilation;
  axis.gcd = std::gcd(axis.stride, axis.dilation);
  axis.tap_step = axis.stride / axis.gcd;
  axis.out_step = axis.dilation / axis.gcd;
  axis.inverse = ModularInverse(axis.out_step, axis.tap_step);
  axis.max_readers =
      std::min(CeilDiv<int64_t>(taps, axis.tap_step), CeilDiv<int64_t>(out, axis.out_step));
  if (axis.stride == 1) {
    axis.steady_begin = std::max<int64_t>(0, (taps - 1) * axis.dilation - before);
    axis.steady_end = std::min(in, out - before);
  }
  return axis;
}

Axis Axis::Edge(int64_t in, int64_t before, int64_t after) {
  Axis axis = Padded(AxisRule::kEdge, in, before, after);
  if (axis.rule != AxisRule::kEdge) return axis;
  axis.steady_begin = std::max<int64_t>(1, -before);
  axis.steady_end = in - std::max<int64_t>(1, -after);
  axis.max_readers = 1 + std::max<int64_t>(before, 0) + std::max<int64_t>(after, 0);
  return axis;
}

Axis Axis::Mirror(int64_t in, int64_t before, int64_t after, bool repeat_edge) {
  if (in == 1) return Edge(in, before, after);
  Axis axis = Padded(AxisRule::kPeriodic, in, before, after);
  if (axis.rule != AxisRule::kPeriodic) return axis;
  axis.period = repeat_edge ? 2 * in : 2 * in - 2;
  axis.phase = FloorMod(-before, axis.period);
  axis.rising = in;
  axis.turn = axis.period - repeat_edge;
  axis.steady_begin = std::abs(before) + 1;
  axis.steady_end = in - std::abs(after) - 1;
  axis.max_readers = 2 * CeilDiv<int64_t>(axis.out, axis.period);
  return axis;
}

Axis Axis::Circular(int64_t in, int64_t before, int64_t after) {
  Axis axis = Padded(AxisRule::kPeriodic, in, before, after);
  if (axis.rule != AxisRule::kPeriodic) return axis;
  axis.origin = std::max<int64_t>(-before, 0);
  axis.rising = in - axis.origin - std::max<int64_t>(-after, 0);
  axis.period = axis.rising;
  axis.phase = FloorMod(-before - axis.origin, axis.period);
  axis.steady_begin = axis.origin + std::max<int64_t>(after, 0);
  axis.steady_end = axis.origin + axis.rising - std::max<int64_t>(before, 0);
  axis.max_readers = CeilDiv<int64_t>(axis.out, axis.period);
  return axis;
}

Axis Axis::Scale(int64_t in, int64_t out, AxisRule rule) {
  // Above 2^24, float32 skips positions even at a ratio of 1.
  if (in == out && in <= 1 << 24) return Identity(in);
  Axis axis;
  axis.rule = rule;
  axis.in = in;
  axis.out = out;
  const int corner = rule == AxisRule::kScaleRound;
  if (out > 1) axis.ratio = static_cast<float>(in - corner) / static_cast<float>(out - corner);
  if (axis.ratio > 0) axis.inverse_ratio = 1 / axis.ratio;
  const int64_t rounding_slack = 2 + (out >> 21);
  axis.max_readers = std::min(out, out / std::max<int64_t>(in - corner, 1) + rounding_slack);
  return axis;
}

void Axis::SetStrides(int64_t image, int64_t position, int64_t tap) {
  image_stride = image;
  out_stride = position;
  tap_stride = tap;
  // A step that is never taken may be too large to multiply.
  if (rule == AxisRule::kWindow) {
    reader_stride = max_readers > 1 ? tap_step * tap - out_step * position : 0;
  } else if (rule == AxisRule::kPeriodic) {
    reader_stride = period < out ? period * position : 0;
  } else {
    reader_stride = position;
  }
}

bool Axis::IsIdentity() const {
  return rule == AxisRule::kWindow && in == out && taps == 1 && stride == 1 && before == 0;
}

bool Axis::FitsInt32() const {
  constexpr int64_t kRoom = int64_t{1} << 28;
  if (std::max<int64_t>({in, out, taps, std::abs(before)}) > kRoom) return false;
  if (rule == AxisRule::kScaleCentre) return in * out <= 2 * kRoom;
  return std::max({out * stride, taps * dilation, tap_step * inverse}) <= 2 * kRoom;
}

template <class Index>
AxisMap<Index> Axis::As() const {
  AxisMap<Index> map;
  map.rule = rule;
  map.in = int64_t{in};
  map.out = int64_t{out};
  map.taps = int64_t{taps};
  map.before = before;
  map.image_stride = int64_t{image_stride};
  map.out_stride = int64_t{out_stride};
  map.tap_stride = int64_t{tap_stride};
  map.reader_stride = reader_stride;
  map.stride = stride;
  map.dilation = dilation;
  map.inverse = inverse;
  map.gcd = int64_t{gcd};
  map.tap_step = int64_t{tap_step};
  map.out_step = int64_t{out_step};
  map.period = int64_t{period};
  map.phase = phase;
  map.origin = origin;
  map.rising = rising;
  map.turn = turn;
  map.ratio = ratio;
  map.inverse_ratio = inverse_ratio;
  return map;
}

template AxisMap<int32_t> Axis::As() const;
template AxisMap<int64_t> Axis::As() const;

}  // namespace imgops
