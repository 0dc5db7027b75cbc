// The geometry of local_correlation and local_filter.
//
// Both come from one sum over pixels p, groups g, channels d and taps k:
//
//   values[p, g, d] * weights[p, g, k] * image[source(p, k), g, d]
//
// Its derivative by each of the three tensors is a kernel, whose gradients are the other two.
#pragma once

#include <optional>

#include "cc/core/patches.h"
#include "cc/core/scalar.h"

namespace imgops {

// Signals and images count as volumes whose first axes have size 1.
constexpr int kLocalAxes = 3;

// What a kernel writes: a correlation the weights, a filter the values, and a spread the image.
enum class LocalTensor { kWeights, kValues, kImage };

// A position along one axis of the other side, and the tap that leads there.
template <class Index>
struct Link {
  Index position, tap;
};

template <class Index>
struct Interval {
  Index first, last;
  IMGOPS_INLINE bool Holds(Index i) const { return first <= i && i <= last; }
};

// The windows that slide back into an axis, among the `members` positions that are a multiple of
// the dilation apart. Both a window and a position go by their number among those.
template <class Index>
struct Sliding {
  Index taps, members;

  IMGOPS_INLINE Interval<Index> Window(Index number) const {
    const Index first = Clamp<Index>(number - taps / 2, 0, members - taps);
    return {first, first + taps - 1};
  }
  IMGOPS_INLINE Interval<Index> WindowsOver(Index number) const {
    return {number < taps ? 0 : number - (taps - 1) + taps / 2,
            number >= members - taps ? members - 1 : number + taps / 2};
  }
};

template <class Index>
struct LocalAxis {
  // Its readers are numbered by window. With `inside`, these are the windows before they slide.
  AxisMap<Index> windows;
  Divisor<Index> upsample, dilation;
  bool inside = false;

  // Of the values and the weights.
  IMGOPS_INLINE Index pixels() const { return windows.out * upsample; }

  // Where the first tap of a window lies, which may be outside the image.
  IMGOPS_INLINE Index Start(Index window) const {
    if (!inside) return window * windows.stride - windows.before;
    const Index number = dilation.Quotient(window);
    return window + (Around(window).Window(number).first - number) * dilation;
  }

  // The windows that read an image position.
  IMGOPS_INLINE Readers<Index> ReadersOf(Index x) const {
    if (!inside) return windows.ReadersOf(x);
    const Index number = dilation.Quotient(x);
    const auto [first, last] = Around(x).WindowsOver(number);
    return {last - first + 1, x + (first - number) * dilation};
  }

  IMGOPS_INLINE Link<Index> Reader(Index x, const Readers<Index>& readers, Index m) const {
    if (!inside) return {windows.Offset(readers, m), windows.Tap(readers, m)};
    const Index window = readers.first + m * dilation;
    return {window, dilation.Quotient(x - Start(window))};
  }

 private:
  IMGOPS_INLINE Sliding<Index> Around(Index x) const {
    return {windows.taps, dilation.Quotient(x) + dilation.Quotient(windows.in - 1 - x) + 1};
  }
};

struct LocalMap {
  int64_t images, groups, group_channels;
  bool channels_last, inside;
  Axis windows[kLocalAxes];
  int64_t upsample[kLocalAxes];

  template <class Index>
  LocalAxis<Index> axis(int d) const {
    return {windows[d].As<Index>(), upsample[d], windows[d].dilation, inside};
  }
  int64_t taps() const { return windows[0].taps * windows[1].taps * windows[2].taps; }
  // Of a tensor, without its batch.
  int64_t side(LocalTensor tensor, int d) const {
    return tensor == LocalTensor::kImage ? int64_t{windows[d].in} : windows[d].out * upsample[d];
  }
  int64_t pixels(LocalTensor tensor) const {
    return side(tensor, 0) * side(tensor, 1) * side(tensor, 2);
  }
  int64_t channels(LocalTensor tensor) const {
    return groups * (tensor == LocalTensor::kWeights ? taps() : group_channels);
  }
};

struct LocalCall {
  LocalMap map;
  Scalar scalar;  // a floating-point one
  LocalTensor written;
  void* output;
  const void *weights, *values, *image;  // the one that is written is not read
};

class LocalKernels {
 public:
  // Its results may differ in rounding between instruction sets.
  virtual void Local(const LocalCall& call) const = 0;

 protected:
  ~LocalKernels() = default;
};

struct LocalSpec {
  PatchSpec windows;
  bool inside = false;  // in place of any padding
  int64_t groups = 1;
  Shape upsample;  // one value per spatial axis

  // The shape of the weights or the values that go with `image`.
  Shape ShapeOf(LocalTensor tensor, const Shape& image) const;
  // The image that has the batch and the channels of `values`. `size` is absent while shape
  // inference cannot see it.
  Shape ImageShape(const Shape& values, const std::optional<Shape>& size) const;
  // For an image that ShapeOf accepted.
  LocalMap Map(const Shape& image) const;
};

}  // namespace imgops
