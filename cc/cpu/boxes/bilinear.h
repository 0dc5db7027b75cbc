// The four pixels around each position of a glimpse, a vector at a time.
#pragma once

#include "cc/cpu/boxes/plan.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

template <class T>
class Blender {
 public:
  using Values = typename Wide<T>::Type;

  IMGOPS_INLINE Blender(const Neighbours<Accumulator<T>>& n, int64_t right, int64_t down)
      : Blender(n.top_left - Values{}, n.top_right - Values{}, n.bottom_left - Values{},
                n.bottom_right - Values{}, right, down) {}
  // With other weights in each lane.
  IMGOPS_INLINE Blender(Values a, Values b, Values c, Values d, int64_t right, int64_t down)
      : weights_{a, b, c, d}, distances_{0, right, down, down + right} {}

  // As Neighbours::Blend. It reads whole vectors.
  IMGOPS_INLINE Values operator()(const T* top_left) const {
    const auto term = [&](int k) IMGOPS_INLINED {
      const auto takes_part = weights_[k] != 0;
      const Values values = ReadValues(top_left + distances_[k], Wide<T>::kLanes);
      return weights_[k] * (Values)((std::decay_t<decltype(takes_part)>)values & takes_part);
    };
    return (term(0) + term(1)) + (term(2) + term(3));
  }

  // Takes rows and planes for one long row, so the last column and row of each are of no use.
  template <class To>
  IMGOPS_INLINE void Flat(const T* from, int64_t count, To* to) const {
    for (int64_t i = 0; i < count; i += Wide<T>::kLanes)
      WriteValues(to + i, (*this)(from + i), Wide<T>::kLanes);
  }

 private:
  const Values weights_[4];
  const int64_t distances_[4];
};

// After so many further derivatives.
template <class T>
IMGOPS_INLINE auto WeightsOf(const BoxPlan& plan, const PlacedBox& box, int by_y = 0,
                             int by_x = 0) {
  return BilinearWeights<Accumulator<T>>(*plan.glimpse, box.y, box.x, by_y, by_x);
}

IMGOPS_ISA_END
