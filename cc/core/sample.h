// The geometry of sampling: where a point lies, which pixels it reads, and with what weights.
//
// The image has its channels last, in groups. An item is one group of one pixel of the result, and
// is the weighted sum of the samples at its points.
#pragma once

#include <cmath>
#include <optional>

#include "cc/core/pad.h"
#include "cc/core/scalar.h"

namespace imgops {

// Signals and images count as volumes whose first axes have one pixel and one tap.
constexpr int kSampleAxes = 3, kMostSampleTaps = 4;

// A flow counts from each point's own pixel. A grid spans [-1, 1], and names the last axis first.
enum class Coordinates { kPixels, kFlow, kGrid, kAlignedGrid };

// The taps of a point begin at a cell of the padded axis. A point far outside takes a cell that
// reads the same pixels, so the padding is a few taps wide, or one period.
struct SampleAxis {
  AxisMap<int32_t> padded;
  PadMode mode = PadMode::kEdge;
  Coordinates coordinates = Coordinates::kPixels;
  int size = 1, taps = 1, before = 0, cells = 1;

  SampleAxis() = default;
  SampleAxis(int64_t size, int taps, PadMode mode, Coordinates coordinates);

  // How a grid's points are brought into the image before they are interpolated.
  IMGOPS_INLINE PadMode grid_mode() const {
    return taps == kMostSampleTaps ? PadMode::kConstant : mode;
  }

  // From [-1, 1] to pixels, in PyTorch's steps, which decide its ties and its gradient at an edge.
  template <class P>
  IMGOPS_INLINE P OfGrid(P given, PadMode mode, P* slope) const {
    const bool aligned = coordinates == Coordinates::kAlignedGrid;
    const P span = size - aligned, low = aligned ? 0 : P(-0.5), last = size - 1;
    P place = (given + 1) * (span / 2) + low, rate = span / 2;
    const P nan_if_wild = place - place;
    if (mode > PadMode::kEdge) {
      const P way = std::abs(place - low), period = Max<P>(2 * span, 1);
      const P up = way - std::trunc(way / period) * period;
      rate = (place < low) != (up > period - up) ? -rate : rate;
      place = Min(up, period - up) + low;
    }
    *slope = (mode == PadMode::kConstant) | ((place > 0) & (place < last)) ? rate : 0;
    return mode == PadMode::kConstant ? place : Clamp<P>(place, 0, last) + nan_if_wild;
  }

  // The pixel at or before a place, or with one tap the nearest.
  template <class P>
  IMGOPS_INLINE P Anchor(P place) const {
    return taps == 1 ? std::rint(place) : std::floor(place);
  }
  // How many taps lie before the anchor.
  IMGOPS_INLINE int lead() const { return taps / 4; }

  // For a finite anchor.
  template <class P>
  IMGOPS_INLINE int Cell(P anchor) const {
    constexpr P kFar = 1 << 29;
    const bool repeats = mode > PadMode::kEdge;
    if (!(std::abs(anchor) < kFar)) anchor = repeats ? Wrapped(anchor) : Clamp(anchor, -kFar, kFar);
    const int cell = static_cast<int>(anchor) - lead() + before;
    if (0 <= cell && cell < cells) return cell;
    return repeats ? (cell % cells + cells) % cells : Clamp(cell, 0, cells - 1);
  }
  // A pixel, or kFill.
  IMGOPS_INLINE int Source(int cell, int tap) const {
    const int pixel = cell + tap - before;
    return 0 <= pixel && pixel < size ? pixel : padded.Source(0, cell + tap);
  }

 private:
  IMGOPS_OUTLINE double Wrapped(double anchor) const { return std::fmod(anchor, double(cells)); }
};

// Of a tap, for a point that lies `rest` past its anchor; or with kSlope, its derivative. The cubic
// is Keys's, with PyTorch's -0.75.
template <bool kSlope = false, class Real>
IMGOPS_INLINE Real TapWeight(int taps, int tap, Real rest) {
  if (taps == 1) return !kSlope;
  const Real sign = 2 * tap < taps ? 1 : -1, near = 2 * tap < taps ? rest : 1 - rest;
  if (taps == 2) return kSlope ? -sign : tap ? rest : 1 - rest;
  constexpr Real a = -0.75;
  if (tap == 1 || tap == 2) {
    return kSlope ? sign * (3 * (a + 2) * near - 2 * (a + 3)) * near
                  : ((a + 2) * near - (a + 3)) * near * near + 1;
  }
  return kSlope ? sign * a * (3 * near - 1) * (near - 1) : a * near * (near - 1) * (near - 1);
}

// What a kernel writes: the result, or its gradient by the image, or by the points and the weights.
enum class SamplePass { kResult, kByImage, kByPoints };

struct SampleCall {
  SamplePass pass;
  SampleAxis axes[kSampleAxes];
  int rank;                                       // the axes that a point names
  int64_t images, queries, groups, count, depth;  // `count` points to an item
  int64_t flow_sides[kSampleAxes];
  Element element;   // any for the nearest pixel with no weights, and else a real float
  bool has_doubles;  // of the points
  const void *image, *points, *weights, *fill, *dy;  // weights and fill may be null
  void *output, *dweights;

  IMGOPS_INLINE const SampleAxis& last_axis() const { return axes[kSampleAxes - 1]; }
  IMGOPS_INLINE bool has_grid() const { return last_axis().coordinates >= Coordinates::kGrid; }
  IMGOPS_INLINE bool has_flow() const { return last_axis().coordinates == Coordinates::kFlow; }
  // Which of a point's numbers belongs to an axis.
  IMGOPS_INLINE int Slot(int axis) const {
    return has_grid() ? kSampleAxes - 1 - axis : axis - (kSampleAxes - rank);
  }
  bool only_moves() const {
    return last_axis().taps == 1 && !weights && count == 1 && pass == SamplePass::kResult;
  }
  // Of one image.
  IMGOPS_INLINE int64_t items() const { return queries * groups; }
  IMGOPS_INLINE int64_t pixels() const {
    return int64_t{axes[0].size} * axes[1].size * axes[2].size;
  }
  IMGOPS_INLINE int64_t cells() const {
    return groups * axes[0].cells * axes[1].cells * axes[2].cells;
  }
};

class SampleKernels {
 public:
  // Its results may differ in rounding between instruction sets.
  virtual void Sample(const SampleCall& call) const = 0;

 protected:
  ~SampleKernels() = default;
};

struct SampleSpec {
  int taps = 2;
  std::vector<PadMode> modes;  // one per axis
  Coordinates coordinates = Coordinates::kPixels;
  bool weighted = false;

  Shape ResultShape(const Shape& image, const Shape& points, const Shape& weights) const;
  // `size` is absent while shape inference cannot see it.
  Shape ImageShape(const Shape& result, const std::optional<Shape>& size) const;
};

}  // namespace imgops
