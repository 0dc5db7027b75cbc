// Places a block of points, a vector of them at a time: the pixel and the weight of each corner.
#pragma once

#include <algorithm>
#include <vector>

#include "cc/cpu/sample/loops.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

// Rows of a value for each point of a block.
template <class T>
class Table {
 public:
  Table(int rows, int64_t points)
      : pitch_(CeilDiv<int64_t>(points, 16) * 16 + 16), values_(rows * pitch_) {}
  T* operator[](int64_t row) { return values_.data() + row * pitch_; }
  const T* operator[](int64_t row) const { return values_.data() + row * pitch_; }
  int64_t pitch() const { return pitch_; }

 private:
  int64_t pitch_;
  std::vector<T> values_;
};

// Where the pixels of one image lie, and what stands in for those that do not count.
struct Addresses {
  uintptr_t first, outside, unused;
  uint32_t group_bytes;
  int begin, end;  // the pixels beyond these are `outside` too
};

#define IMGOPS_FOR_POINTS(i) _Pragma("GCC ivdep") for (int i = 0; i < count; ++i)

template <class Real>
class Links {
 public:
  const int corners;
  Table<uintptr_t> addresses;
  Table<Real> weights;

  explicit Links(const SamplePlan& plan)
      : corners(plan.call.axes[0].taps * plan.call.axes[1].taps * plan.call.axes[2].taps),
        addresses(corners, Points(plan)),
        weights(corners, Points(plan)),
        call_(plan.call),
        pixels_(corners, Points(plan)),
        sources_(kMostSampleTaps, Points(plan)),
        flags_(2, Points(plan)),
        shares_(2 * kSampleAxes * kMostSampleTaps, Points(plan)),
        rests_(2 * kSampleAxes, Points(plan)),
        ones_(Points(plan), 1),
        zeros_(Points(plan)),
        floats_(2 * kSampleAxes, Points(plan)),
        doubles_(call_.has_doubles ? 2 * kSampleAxes : 0, Points(plan)) {}

  // For `count` points of an image, from its number `first` on. `given` has their own weights, or
  // is null.
  void Place(int64_t image, int64_t first, int count, const Real* given, const Addresses& where) {
    call_.has_doubles ? Read(doubles_, image, first, count) : Read(floats_, image, first, count);
    int* const groups = flags_[1];
    for (int64_t i = 0, group = first / Max<int64_t>(call_.count, 1) % call_.groups;
         call_.groups > 1 && i < count;
         i += call_.count, group = group + 1 < call_.groups ? group + 1 : 0) {
      std::fill_n(groups + i, call_.count, group);
    }
    // Before the first axis there is one corner, at pixel 0.
    const Real* const outer = given ? given : ones_.data();
    const int first_axis = kSampleAxes - call_.rank;
    for (int d = first_axis, done = 1; d < kSampleAxes; done *= call_.axes[d++].taps) {
      call_.has_doubles ? FindTaps(d, doubles_, count) : FindTaps(d, floats_, count);
      for (int tap = call_.axes[d].taps - 1; tap >= 0; --tap) {
        for (int corner = 0; corner < done; ++corner) {
          const Corner from = d == first_axis ? Corner{zeros_.data(), outer}
                                              : Corner{pixels_[corner], weights[corner]};
          d < kSampleAxes - 1 ? Extend<false>(d, tap, from, tap * done + corner, where, count)
                              : Extend<true>(d, tap, from, tap * done + corner, where, count);
        }
      }
    }
  }

  // From each corner's dot product with the gradient, in `weights`: the derivative by axis `by`, or
  // for kSampleAxes that by the points' own weights.
  void Derive(int by, int count, Real* totals) {
    IMGOPS_FOR_POINTS(i) totals[i] = 0;
    for (int corner = 0; corner < corners; ++corner) {
      const Real *factors[kSampleAxes], *const dots = weights[corner];
      for (int d = 0, rest = corner; d < kSampleAxes; rest /= call_.axes[d++].taps) {
        factors[d] = d < kSampleAxes - call_.rank ? ones_.data()
                                                  : Shares(d, rest % call_.axes[d].taps, d == by);
      }
      const Real *const z = factors[0], *const y = factors[1], *const x = factors[2];
      IMGOPS_FOR_POINTS(i) {
        const Real factor = z[i] * y[i] * x[i], dot = dots[i];
        totals[i] += factor != 0 ? factor * dot : 0;
      }
    }
    if (by == kSampleAxes) return;
    const Real* const slopes = rests_[kSampleAxes + by];
    const int* const finite = flags_[0];
    IMGOPS_FOR_POINTS(i)
    totals[i] = (finite[i] != 0) & (slopes[i] != 0) ? totals[i] * slopes[i] : 0;
  }

 private:
  static int64_t Points(const SamplePlan& plan) { return plan.block_items * plan.call.count; }
  Real* Shares(int d, int tap, bool slope) {
    return shares_[(2 * d + slope) * kMostSampleTaps + tap];
  }

  // Leaves each axis's anchors in `places`. A point that is not finite is put at 0, and flagged.
  template <class P>
  void Read(Table<P>& places, int64_t image, int64_t first, int count) {
    const P* const points = static_cast<const P*>(call_.points) +
                            (image * call_.items() * call_.count + first) * call_.rank;
    int* const finite = flags_[0];
    IMGOPS_FOR_POINTS(i) finite[i] = 1;
    for (int d = kSampleAxes - call_.rank; d < kSampleAxes; ++d) {
      P *const place = places[d], *const slope = places[kSampleAxes + d];
      const P* const own = points + call_.Slot(d);
      const auto read = [&](int step) IMGOPS_INLINED {
        IMGOPS_FOR_POINTS(i) place[i] = own[i * step], slope[i] = 1;
      };
      call_.rank == 2 ? read(2) : read(call_.rank);
      if (call_.has_flow()) AddOwnPixels(d, first, count, place);
      if (call_.has_grid()) OfGrid(call_.axes[d], count, place, slope);
      IMGOPS_FOR_POINTS(i) finite[i] &= place[i] - place[i] == 0;
    }
    for (int d = kSampleAxes - call_.rank; d < kSampleAxes; ++d) {
      const SampleAxis axis = call_.axes[d];
      P *const place = places[d], *const slope = places[kSampleAxes + d];
      Real *const rest = rests_[d], *const own_slope = rests_[kSampleAxes + d];
      IMGOPS_FOR_POINTS(i) {
        const P given = place[i], at = finite[i] ? given : 0, anchor = axis.Anchor(at);
        place[i] = anchor, rest[i] = at - anchor, own_slope[i] = slope[i];
      }
    }
  }

  template <class P>
  static void OfGrid(SampleAxis axis, int count, P* place, P* slope) {
    // With the mode known, the compiler makes vectors of the loop.
    const auto in_mode = [&](PadMode mode) IMGOPS_INLINED {
      IMGOPS_FOR_POINTS(i) place[i] = axis.OfGrid(place[i], mode, slope + i);
    };
    const PadMode mode = axis.grid_mode();
    mode == PadMode::kConstant ? in_mode(PadMode::kConstant)
    : mode == PadMode::kEdge   ? in_mode(PadMode::kEdge)
                               : in_mode(PadMode::kReflect);
  }

  template <class P>
  void AddOwnPixels(int d, int64_t first, int total, P* place) const {
    const int64_t width = call_.flow_sides[2], height = call_.flow_sides[1];
    for (int64_t row = first / width, column = first % width; total > 0; ++row, column = 0) {
      const int count = Min<int64_t>(total, width - column), step = d == 2;
      const int start = d == 2 ? column : d == 1 ? row % height : row / height;
      IMGOPS_FOR_POINTS(i) place[i] += start + i * step;
      place += count, total -= count;
    }
  }

  template <class P>
  void FindTaps(int d, Table<P>& places, int count) {
    static_assert(kFill == -1);
    const P* const anchors = places[d];
    const SampleAxis& axis = call_.axes[d];
    const int taps = axis.taps, size = axis.size, lead = axis.lead(), *const finite = flags_[0];
    // Apart, since the compiler makes no vectors of a loop that both clamps and converts.
    P* const near = places[kSampleAxes + d];  // whose slopes are copied by now
    IMGOPS_FOR_POINTS(i) {
      const P anchor = anchors[i], low = anchor > -8 ? anchor : -8,
              high = low < (1 << 30) ? low : 1 << 30;
      near[i] = finite[i] ? high : -8;
    }
    int passes_edge = 0;
    for (int tap = 0; tap < taps; ++tap) {
      int* const source = sources_[tap];
      IMGOPS_FOR_POINTS(i) {
        const int pixel = static_cast<int>(near[i]) - lead + tap;
        const int own = pixel | -(unsigned(pixel) >= unsigned(size));
        source[i] = own, passes_edge |= own;
      }
      Weigh<false>(d, tap, count);
      if (call_.pass == SamplePass::kByPoints) Weigh<true>(d, tap, count);
    }
    for (int i = 0; passes_edge < 0 && axis.mode != PadMode::kConstant && i < count; ++i) {
      if ((sources_[0][i] | sources_[taps - 1][i]) >= 0 || !finite[i]) continue;
      const int cell = axis.Cell(anchors[i]);
      for (int tap = 0; tap < taps; ++tap) sources_[tap][i] = axis.Source(cell, tap);
    }
  }

  template <bool kSlope>
  void Weigh(int d, int tap, int count) {
    const Real* const rest = rests_[d];
    Real* const share = Shares(d, tap, kSlope);
    const auto weigh = [&](int taps, int tap) IMGOPS_INLINED {
      IMGOPS_FOR_POINTS(i) share[i] = TapWeight<kSlope>(taps, tap, rest[i]);
    };
    const int taps = call_.axes[d].taps;
    taps == 1 ? weigh(1, 0) : taps == 4 ? weigh(4, tap) : tap == 0 ? weigh(2, 0) : weigh(2, 1);
  }

  struct Corner {
    const int* pixels;
    const Real* weights;
  };

  // By a tap of one more axis. After the last, a corner's pixel is turned into its address. One of
  // weight 0 takes no part, except in the slope.
  template <bool kIsLast>
  void Extend(int d, int tap, Corner from, int to, Addresses where, int count) {
    const int *const source = sources_[tap], *const groups = flags_[1], size = call_.axes[d].size;
    const Real* const share = Shares(d, tap, false);
    const bool keeps_all = call_.pass == SamplePass::kByPoints;
    const uint32_t group_count = call_.groups, band = where.end - where.begin;
    int* const pixels = pixels_[to];
    Real* const own_weights = weights[to];
    uintptr_t* const address = addresses[to];
    IMGOPS_FOR_POINTS(i) {
      const int outer = from.pixels[i],
                pixel = (outer * size + source[i]) | (outer | source[i]) >> 31;
      const Real weight = own_weights[i] = from.weights[i] * share[i];
      if constexpr (kIsLast) {
        const uint32_t place = pixel - where.begin;
        const uintptr_t own =
            where.first + uint64_t{place * group_count + groups[i]} * where.group_bytes;
        address[i] =
            (weight != 0) | keeps_all ? (place < band ? own : where.outside) : where.unused;
      } else {
        pixels[i] = pixel;
      }
    }
  }

  const SampleCall& call_;
  Table<int> pixels_, sources_, flags_;  // the flags say whether a point is finite, and its group
  Table<Real> shares_, rests_;           // beside each, its derivatives
  std::vector<Real> ones_;
  std::vector<int> zeros_;
  Table<float> floats_;
  Table<double> doubles_;
};

IMGOPS_ISA_END
