// What Glimpse and its gradients share.
#pragma once

#include <utility>

#include "cc/core/glimpse_view.h"
#include "cc/cpu/loops/points.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

template <class T>
using PlaneView = View<T, int64_t>;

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

// The four neighbours in a piece where each is either always inside the plane or always outside.
template <class T>
struct Terms {
  Accumulator<T> weights[4];
  int64_t distances[4];
  int used = 0;  // a bit for each that is inside and has a weight
  bool sees_noise = false;

  IMGOPS_INLINE Terms(const PlaneView<T>& view, const Neighbours<Accumulator<T>>& n, int64_t row,
                      int64_t column)
      : weights{n.top_left, n.top_right, n.bottom_left, n.bottom_right},
        distances{0, view.channels, view.width, view.width + view.channels} {
    for (int k = 0; k < 4; ++k) {
      const bool inside = view.Covers(row + k / 2, column + k % 2 * view.channels);
      used |= (inside && weights[k] != 0) << k;
      sees_noise |= !inside && view.noise != Noise::kZero;
    }
  }

  // `read(distance)` gives a value or a vector of them.
  template <class Reader>
  IMGOPS_INLINE auto Blend(int taken, const Reader& read) const {
    decltype(read(0)) terms[4] = {};
    for (int k = 0; k < 4; ++k) {
      if (taken >> k & 1) terms[k] = weights[k] * read(distances[k]);
    }
    return (terms[0] + terms[1]) + (terms[2] + terms[3]);
  }
};

template <class T, class User>
IMGOPS_INLINE void BlendPiece(const PlaneView<T>& view,
                              const Neighbours<Accumulator<T>>& neighbours, Span rows, Span columns,
                              const User& use) {
  using Values = typename Wide<T>::Type;
  const Terms<T> terms(view, neighbours, rows.begin, columns.begin);
  const auto for_each_vector = [&](const auto& blend) __attribute__((always_inline)) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      ForEachVector<T>(columns.size(), [&](int64_t i, int count) __attribute__((always_inline)) {
        use(row, columns.begin + i, blend(row, columns.begin + i, count), count);
      });
    }
  };
  const auto blend_neighbours = [&](int taken) __attribute__((always_inline)) {
    for_each_vector([&](int64_t row, int64_t column, int count) __attribute__((always_inline)) {
      return terms.Blend(taken, [&](int64_t distance) __attribute__((always_inline)) {
        return ReadValues(view.Address(row, column + distance), count);
      });
    });
  };
  // A constant, for the loop without branches.
  if (terms.used == 0b1111) return blend_neighbours(0b1111);
  if (!terms.sees_noise) return blend_neighbours(terms.used);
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

// BlendArea for a narrow area of several planes that sees no noise. Calls `use(offset, value)`,
// where rows lie `row_values` apart, and leaves out what is wholly outside.
template <class T, class User>
IMGOPS_INLINE void BlendPoints(const PlaneView<T>& view,
                               const Neighbours<Accumulator<T>>& neighbours, Side planes, Span rows,
                               Span columns, int64_t row_values, User&& use) {
  ForEachPiece(rows, view.top, 1, view.height, [&](Span down) __attribute__((always_inline)) {
    ForEachPiece(columns, view.left, view.channels, view.width,
                 [&](Span across) __attribute__((always_inline)) {
                   const Terms<T> terms(view, neighbours, down.begin, across.begin);
                   if (terms.used == 0) return;
                   const T* const plane = view.plane;
                   const int64_t source =
                       (view.top + down.begin) * view.width + view.left + across.begin;
                   const int64_t target = down.begin * row_values + across.begin;
                   ForEachPoint(planes, {down.size(), view.width, row_values}, across.size(),
                                [&](int64_t from, int64_t to) __attribute__((always_inline)) {
                                  const auto read = [&](int64_t distance) {
                                    return ReadValue(plane + (source + from + distance));
                                  };
                                  use(target + to, terms.Blend(terms.used, read));
                                });
                 });
  });
}

// Whether a glimpse can do without drawing noise.
template <class T>
IMGOPS_INLINE bool SeesNoNoise(const GlimpseMap& map, const PlaneView<T>& view) {
  return map.noise == Noise::kZero ||
         (view.Covers(0, 0) && view.Covers(map.y.size - 1 + map.bilinear,
                                           map.glimpse_row() - 1 + map.bilinear * map.channels));
}

IMGOPS_ISA_END
