// What Glimpse and its gradients share.
#pragma once

#include <utility>

#include "cc/core/glimpse_view.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

template <class T>
using PlaneView = View<T, int64_t>;

struct Span {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
  // The part that a shift by `shift` takes into [0, limit).
  Span Inside(int64_t shift, int64_t limit) const {
    const int64_t first = Clamp(-shift, begin, end);
    return {first, Clamp(limit - shift, first, end)};
  }
};

// Calls `visit(block, rows)` for the blocks of `height` rows that `range` reaches into.
template <class Visitor>
IMGOPS_INLINE void ForEachBlock(Span range, int64_t height, Visitor&& visit) {
  for (int64_t block = range.begin / height; block * height < range.end; ++block) {
    visit(block, Span{Max<int64_t>(range.begin - block * height, 0),
                      Min(range.end - block * height, height)});
  }
}

// Cuts `span` where a position, or the one `step` further on, enters or leaves [0, limit) after a
// shift by `shift`.
template <class Visitor>
IMGOPS_INLINE void ForEachPiece(Span span, int64_t shift, int64_t step, int64_t limit,
                                Visitor&& visit) {
  const int64_t cuts[] = {-shift - step, -shift, limit - shift - step, limit - shift, span.end};
  for (int i = 0; span.size() > 0; ++i) {
    const int64_t end = Min(cuts[i], span.end);
    if (end > span.begin) visit(Span{std::exchange(span.begin, end), end});
  }
}

// BlendArea, where each of the four neighbours is either always inside the plane or always outside.
template <class T, class User>
IMGOPS_INLINE void BlendPiece(const PlaneView<T>& view,
                              const Neighbours<Accumulator<T>>& neighbours, Span rows, Span columns,
                              const User& use) {
  using Values = typename Wide<T>::Type;
  const Accumulator<T> weights[4] = {neighbours.top_left, neighbours.top_right,
                                     neighbours.bottom_left, neighbours.bottom_right};
  const int64_t distances[4] = {0, view.channels, view.width, view.width + view.channels};
  int used = 0;
  bool sees_noise = false;
  for (int k = 0; k < 4; ++k) {
    const bool inside = view.Covers(rows.begin + k / 2, columns.begin + k % 2 * view.channels);
    used |= (inside && weights[k] != 0) << k;
    sees_noise |= !inside && view.noise != Noise::kZero;
  }
  const auto for_each_vector = [&](const auto& blend) __attribute__((always_inline)) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      ForEachVector<T>(columns.size(), [&](int64_t i, int count) __attribute__((always_inline)) {
        use(row, columns.begin + i, blend(row, columns.begin + i, count), count);
      });
    }
  };
  const auto blend_neighbours = [&](int taken) __attribute__((always_inline)) {
    for_each_vector([&](int64_t row, int64_t column, int count) __attribute__((always_inline)) {
      Values terms[4] = {};
      for (int k = 0; k < 4; ++k) {
        if (taken >> k & 1) {
          terms[k] = weights[k] * ReadValues(view.Address(row, column + distances[k]), count);
        }
      }
      return (terms[0] + terms[1]) + (terms[2] + terms[3]);
    });
  };
  if (used == 0b1111) return blend_neighbours(0b1111);  // a constant, for the loop without branches
  if (!sees_noise) return blend_neighbours(used);
  for_each_vector([&](int64_t row, int64_t column, int count) {
    Values blended = {};
    for (int n = 0; n < count; ++n) blended[n] = view.BlendAt(neighbours, row, column + n);
    return blended;
  });
}

// Calls `use(row, column, values, count)` with vectors of view.BlendAt(neighbours, row, column).
// Each column gets its rows in order.
template <class T, class User>
IMGOPS_OUTLINE void BlendArea(const PlaneView<T> view, const Neighbours<Accumulator<T>> neighbours,
                              Span rows, Span columns, const User use) {
  ForEachPiece(rows, view.top, 1, view.height, [&](Span down) __attribute__((always_inline)) {
    ForEachPiece(columns, view.left, view.channels, view.width,
                 [&](Span across) __attribute__((always_inline)) {
                   BlendPiece(view, neighbours, down, across, use);
                 });
  });
}

IMGOPS_ISA_END
