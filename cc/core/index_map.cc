#include "cc/core/index_map.h"

#include <numeric>
#include <utility>

namespace imgops {

IndexMap IndexMap::Separable(const std::vector<Axis>& tensor_axes) {
  std::vector<Axis> axes;
  for (const Axis& axis : tensor_axes) {
    if (axis.IsIdentity() && !axes.empty() && axes.back().IsIdentity()) {
      axes.back() = Axis::Identity(axes.back().in * axis.in);
    } else {
      axes.push_back(axis);
    }
  }
  int64_t planes = 1, channels = 1;
  if (axes.size() > 1 && axes.back().IsIdentity()) {
    channels = axes.back().in;
    axes.pop_back();
  }
  if (axes.size() > 1 && axes.front().IsIdentity()) {
    planes = axes.front().in;
    axes.erase(axes.begin());
  }
  if (axes.empty()) axes.push_back(Axis::Identity(1));
  return IndexMap(planes, std::move(axes), channels);
}

IndexMap::IndexMap(int64_t planes, std::vector<Axis> mapped, int64_t channels, bool taps_last)
    : planes(planes), channels(channels), axes(std::move(mapped)), taps_last(taps_last) {
  int64_t positions = 1, taps = 1;
  for (const Axis& axis : axes) {
    positions *= axis.out;
    taps *= axis.taps;
  }
  int64_t image_stride = 1;
  int64_t out_stride = taps_last ? taps : 1;
  int64_t tap_stride = taps_last ? 1 : positions;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    axis->SetStrides(image_stride, out_stride, tap_stride);
    image_stride *= axis->in;
    out_stride *= axis->out;
    tap_stride *= axis->taps;
  }
}

IndexMap IndexMap::Coarsened() const {
  std::vector<Axis> kept = axes;
  int64_t wider = channels;
  for (; kept.size() > 1 && kept.back().IsIdentity() && (!taps_last || kept.back().in == 1);
       kept.pop_back()) {
    wider *= kept.back().in;
  }
  Axis& a = kept.back();
  int64_t group = 1;
  if (a.rule == AxisRule::kWindow && taps_last && a.dilation == 1) {
    group = std::gcd(std::gcd<int64_t>(a.in, a.before),
                     std::gcd<int64_t>(a.taps, a.out == 1 ? 0 : a.stride));
    a = Axis::Window(a.in / group, a.out, a.before / group, a.taps / group, a.stride / group);
  } else if (a.rule == AxisRule::kWindow && !taps_last && a.taps == 1 && a.stride == 1) {
    group = std::gcd(std::gcd<int64_t>(a.in, a.before), int64_t{a.out});
    a = Axis::Window(a.in / group, a.out / group, a.before / group);
  }
  return IndexMap(planes, std::move(kept), wider * group, taps_last);
}

IndexMap IndexMap::InPeriods() const {
  constexpr int64_t kMinPixels = 512;
  const Axis& a = axes[0];
  if (a.rule < AxisRule::kScaleDown) return *this;
  const int64_t periods = std::gcd<int64_t, int64_t>(a.in, a.out), out = a.out / periods;
  // In float32 a scale repeats only while its ratio and all its products are exact.
  const bool exact = (out & (out - 1)) == 0 && a.in * out <= 1 << 24;
  if (a.rule == AxisRule::kScaleRound || (a.rule == AxisRule::kScaleDown && !exact)) return *this;
  int64_t pieces = 1;
  for (const int64_t factor : {2, 3, 5, 7}) {
    while (periods / pieces % factor == 0 && a.out / pieces / factor >= kMinPixels)
      pieces *= factor;
  }
  std::vector<Axis> cut = axes;
  cut[0] = Axis::Scale(a.in / pieces, a.out / pieces, a.rule);
  return IndexMap(planes * pieces, std::move(cut), channels);
}

int64_t IndexMap::image_pixels() const { return axes[0].in * axes[0].image_stride; }

int64_t IndexMap::out_pixels() const {
  return Max(axes[0].out * axes[0].out_stride, axes[0].taps * axes[0].tap_stride);
}

}  // namespace imgops
