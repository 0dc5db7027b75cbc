// What the kernels of sampling share: where a point lies, and how a team covers a group's channels.
//
// With kUsual, the call is bilinear on images with points of float32, and the loops are unrolled.
#pragma once

#include "cc/core/sample.h"
#include "cc/cuda/cuda_kernels.h"
#include "cc/cuda/launch.h"
#include "cc/cuda/pack.h"

namespace imgops::cuda {

constexpr int kSampleLanes = 4;

// Of so few images that their points, cells and pixels count in 32 bits.
struct Sampling : SampleCall, HalfKind {
  Divisor<int32_t> group_count, query_count, point_count, flow_width, flow_height;

  explicit Sampling(const SampleCall& call)
      : SampleCall(call),
        HalfKind{element.scalar == Scalar::kBFloat16},
        group_count(groups),
        query_count(Max<int64_t>(queries, 1)),
        point_count(Max<int64_t>(count, 1)),
        flow_width(Max<int64_t>(flow_sides[2], 1)),
        flow_height(Max<int64_t>(flow_sides[1], 1)) {}

  // Of the size of a team whose threads take so many channels at a time.
  int TeamBits(int lanes, int most) const {
    int bits = 0;
    while (bits < most && lanes << bits < depth) ++bits;
    return bits;
  }

  bool is_usual() const {
    return rank == 2 && last_axis().taps == 2 && !has_doubles && element.scalar != Scalar::kDouble;
  }
  bool has_packs() const {
    const int bytes = kSampleLanes * element.bytes();
    return depth % kSampleLanes == 0 && IsAligned(image, bytes) && IsAligned(dy, bytes) &&
           (pass == SamplePass::kByPoints || IsAligned(output, bytes));
  }
};

template <class Real>
struct Spot {
  int cell[kSampleAxes];
  Real rest[kSampleAxes], slope[kSampleAxes];
  bool finite;
};

// A thread takes kLanes channels, with one load if they are kPacked.
template <class T, bool kUsual, bool kPacked, int kLanes = kSampleLanes>
struct Sampler : Sampling {
  using Real = std::conditional_t<sizeof(T) == 8, double, float>;
  using Stored = T;
  using Values = Pack<Real, kLanes>;
  static constexpr int kFirstAxis = kUsual;
  // For threads that share what they know of a point: neighbours then read neighbouring channels.
  using SideBySide = Sampler<T, kUsual, true, kPacked ? kLanes : 1>;
  static constexpr int kChannels = kLanes;

  IMGOPS_INLINE int Taps(int d) const { return !kUsual ? axes[d].taps : d ? 2 : 1; }
  IMGOPS_INLINE int Rank() const { return kUsual ? 2 : rank; }
  // Of a point, in whole fours.
  IMGOPS_INLINE int Quads() const { return (Taps(0) * Taps(1) * Taps(2) + 3) / 4; }
  IMGOPS_INLINE Real Weight(int point) const {
    return weights ? Widened(Load(static_cast<const T*>(weights) + point)) : 1;
  }

  IMGOPS_INLINE Real Fill() const { return fill ? Widened(Load(static_cast<const T*>(fill))) : 0; }

  IMGOPS_INLINE Spot<Real> Locate(int point) const {
    if constexpr (!kUsual) {
      if (has_doubles) return LocateAs<double>(point);
    }
    return LocateAs<float>(point);
  }

  // Some channels of the group that is number `row` of its tensor, as they are stored.
  struct Raw {
    Held<Pack<T, kPacked ? kLanes : 1>> parts[kPacked ? 1 : kLanes];
  };

  // A negative row reads nothing, and gives zeros.
  IMGOPS_INLINE Raw Fetch(const void* tensor, int row, int channel) const {
    using Part = Pack<T, kPacked ? kLanes : 1>;
    const auto* const from = reinterpret_cast<const Part*>(
        static_cast<const T*>(tensor) +
        (uint64_t{unsigned(Max(row, 0))} * unsigned(depth) + channel));
    Raw raw = {};
    IMGOPS_UNROLL
    for (int v = 0; v < (kPacked ? 1 : kLanes); ++v) {
      if (row >= 0 && (kPacked || channel + v < int(depth))) raw.parts[v] = Hold(Load(from + v));
    }
    return raw;
  }

  IMGOPS_INLINE Real Lane(const Raw& raw, int v) const {
    using Part = Pack<T, kPacked ? kLanes : 1>;
    return Widened(Release<Part>(raw.parts[kPacked ? 0 : v]).lane[kPacked ? v : 0]);
  }

  IMGOPS_INLINE void Write(int row, int channel, const Values& values) const {
    T* const to = static_cast<T*>(output) + (uint64_t{unsigned(row)} * unsigned(depth) + channel);
    Pack<T, kLanes> pack;
    IMGOPS_UNROLL
    for (int v = 0; v < kLanes; ++v) {
      pack.lane[v] = Narrowed<T>(values.lane[v]);
      if (!kPacked && channel + v < int(depth)) to[v] = pack.lane[v];
    }
    if constexpr (kPacked) Store(reinterpret_cast<decltype(pack)*>(to), pack);
  }

  IMGOPS_INLINE void Add(Values& sums, Real weight, const Raw& raw) const {
    IMGOPS_UNROLL
    for (int v = 0; v < kLanes; ++v) sums.lane[v] = Fma(weight, Lane(raw, v), sums.lane[v]);
  }

  // Calls `visit(row of the image or kFill, the tap along each axis)` for each corner.
  template <class Visitor>
  IMGOPS_INLINE void ForEachCorner(int item, const Spot<Real>& spot, const Visitor& visit) const {
    const int group = Split(group_count, &item), image_number = query_count.Quotient(item);
    const auto row = [&](int z, int y, int x) {
      if (!spot.finite || (z | y | x) < 0) return kFill;
      const int pixel = ((image_number * axes[0].size + z) * axes[1].size + y) * axes[2].size + x;
      return pixel * group_count + group;
    };
    if constexpr (kUsual) {
      const int ys[2] = {axes[1].Source(spot.cell[1], 0), axes[1].Source(spot.cell[1], 1)};
      const int xs[2] = {axes[2].Source(spot.cell[2], 0), axes[2].Source(spot.cell[2], 1)};
      IMGOPS_UNROLL
      for (int n = 0; n < 4; ++n) visit(row(0, ys[n / 2], xs[n % 2]), 0, n / 2, n % 2);
    } else {
      IMGOPS_NO_UNROLL
      for (int n = 0; n < Taps(0) * Taps(1); ++n) {
        const int i = n / Taps(1), j = n % Taps(1);
        const int z = axes[0].Source(spot.cell[0], i), y = axes[1].Source(spot.cell[1], j);
        IMGOPS_NO_UNROLL
        for (int k = 0; k < Taps(2); ++k)
          visit(row(z, y, axes[2].Source(spot.cell[2], k)), i, j, k);
      }
    }
  }

  // The weight of a corner or, if `by` is an axis, its derivative along that.
  IMGOPS_INLINE Real Share(const Real (&rest)[kSampleAxes], int i, int j, int k,
                           int by = -1) const {
    const auto along = [&](int d, int tap) {
      return d == by ? TapWeight<true>(Taps(d), tap, rest[d]) : TapWeight(Taps(d), tap, rest[d]);
    };
    return along(0, i) * along(1, j) * along(2, k);
  }

 private:
  template <class P>
  IMGOPS_INLINE Spot<Real> LocateAs(int point) const {
    P places[kSampleAxes] = {};
    Spot<Real> spot{{}, {}, {}, true};
    int own = has_flow() ? query_count.Remainder(point) : 0;
    IMGOPS_UNROLL
    for (int d = kSampleAxes - 1; d >= kFirstAxis; --d) {
      if (d < kSampleAxes - Rank()) continue;
      P slope = 1;
      places[d] = Load(static_cast<const P*>(points) + (unsigned(point) * Rank() + Slot(d)));
      if (has_flow()) places[d] += d == 0 ? own : Split(d == 2 ? flow_width : flow_height, &own);
      if (has_grid()) places[d] = axes[d].OfGrid(places[d], axes[d].grid_mode(), &slope);
      spot.slope[d] = slope, spot.finite &= places[d] - places[d] == 0;
    }
    IMGOPS_UNROLL
    for (int d = kFirstAxis; d < kSampleAxes; ++d) {
      const P place = spot.finite ? places[d] : 0,
              anchor = kUsual ? std::floor(place) : axes[d].Anchor(place);
      spot.cell[d] = axes[d].Cell(anchor), spot.rest[d] = place - anchor;
    }
    return spot;
  }
};

// Calls `visit(sampler)` with the variant for this call.
template <class Visitor>
void VisitSampler(const Sampling& sampling, const Visitor& visit) {
  const auto with = [&](auto bits) {
    using T = decltype(bits);
    if (!sampling.is_usual()) return visit(Sampler<T, false, false>{sampling});
    sampling.has_packs() ? visit(Sampler<T, true, true>{sampling})
                         : visit(Sampler<T, true, false>{sampling});
  };
  if (sampling.element.scalar == Scalar::kDouble)
    return visit(Sampler<double, false, false>{sampling});
  sampling.element.scalar == Scalar::kFloat ? with(float{}) : with(uint16_t{});
}

// The room that SumByImage needs, and that pass.
int64_t BytesToSumByImage(const Sampling& sampling);
void SumByImage(void* stream, const Sampling& sampling, void* scratch);

}  // namespace imgops::cuda
