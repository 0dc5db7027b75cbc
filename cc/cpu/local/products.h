// The multiply-adds of the local kernels, with vectors along the channels of a group.
#pragma once

#include <tuple>

#include "cc/cpu/simd/lanes.h"

IMGOPS_ISA_BEGIN

// Where an item lies, which is one group of one pixel; or the step to the next.
struct Item {
  int64_t output, linked, weights;  // in a correlation, the last is the query's

  Item operator+(const Item& o) const {
    return {output + o.output, linked + o.linked, weights + o.weights};
  }
  Item operator*(int64_t n) const { return {output * n, linked * n, weights * n}; }
};

struct Items {
  Item first, step;
  int64_t count;
  Item group = {};  // where items slide, each stands for so many groups
  int64_t groups = 1;
};

// The rows that the next row of the output will be the first to touch. Each item prefetches its own
// part of them, which spreads their loading over the work.
template <class Real>
struct LaterRows {
  const Real *output, *linked, *weights;
  Item sizes;  // of one item

  IMGOPS_INLINE bool any() const { return sizes.output | sizes.linked | sizes.weights; }

  IMGOPS_INLINE void Prefetch(const Item& at) const {
    for (const auto& [row, first, size] : {std::tuple{output, at.output, sizes.output},
                                           {linked, at.linked, sizes.linked},
                                           {weights, at.weights, sizes.weights}}) {
      for (int64_t i = first; i < first + size; i += kLineBytes / sizeof(Real))
        IMGOPS_ISA::Prefetch<kToSecondCache>(reinterpret_cast<const char*>(row), i * sizeof(Real));
    }
  }
};

// A filter or a spread adds a term for each pair of a row and a column.
template <class Real>
struct Terms {
  struct Row {
    const Real *linked, *weights;
  };
  struct Column {
    int64_t linked, weights;
  };
  const Row *rows, *rows_end;
  const Column *columns, *columns_end;
  LaterRows<Real> later;
  // If the taps of a window lie as far apart as the items, each of `columns` is only the first of
  // so many, and neighbouring items share their loads.
  int64_t sliding_taps = 0, weight_step = 0;
};
constexpr int kMaxItems = 4;

// Sums `count` channels, which fill kVectors or end in the last, of kItems items side by side.
template <class V, int kVectors, int kItems, bool kSlides, class Real>
IMGOPS_INLINE void SumItems(const Terms<Real>& terms, Item at, Item step, int count, Real* output) {
  constexpr int kLanes = kLanesOf<V>;
  V sums[kItems][kVectors] = {};
  for (int i = 0; i < kItems && terms.later.any(); ++i) terms.later.Prefetch(at + step * i);
  const int64_t skew = step.weights - terms.weight_step;
  for (const auto* row = terms.rows; row != terms.rows_end; ++row) {
    const Real *const linked = row->linked + at.linked, *const weights = row->weights + at.weights;
    for (const auto* column = terms.columns; column != terms.columns_end; ++column) {
      const Real *from = linked + column->linked, *weight = weights + column->weights;
      const auto add_to_items = [&](int first, int end) __attribute__((always_inline)) {
        V factors[kItems] = {};
        IMGOPS_UNROLL_ALL
        for (int i = first; i < end; ++i) factors[i] = weight[i * skew] - V{};
        IMGOPS_UNROLL_ALL
        for (int v = 0; v < kVectors; ++v) {
          IMGOPS_UNROLL_ALL
          for (int i = first; i < end; ++i)
            sums[i][v] = Fma(factors[i], Load<V>(from + !kSlides * i * step.linked + v * kLanes),
                             sums[i][v]);
        }
        if (kSlides) from += step.linked, weight += terms.weight_step;
      };
      IMGOPS_UNROLL_ALL
      for (int i = 1; kSlides && i < kItems; ++i) add_to_items(0, i);
#pragma GCC unroll 1
      for (int64_t n = kSlides ? terms.sliding_taps - kItems + 1 : 1; n > 0; --n)
        add_to_items(0, kItems);
      IMGOPS_UNROLL_ALL
      for (int i = 1; kSlides && i < kItems; ++i) add_to_items(i, kItems);
    }
  }
  IMGOPS_UNROLL_ALL
  for (int i = 0; i < kItems; ++i) {
    Real* const to = output + at.output + i * step.output;
    IMGOPS_UNROLL_ALL
    for (int v = 0; v < kVectors - 1; ++v) Store(to + v * kLanes, sums[i][v]);
    StoreUpTo(reinterpret_cast<char*>(to + (kVectors - 1) * kLanes), sums[i][kVectors - 1],
              (count - (kVectors - 1) * kLanes) * sizeof(Real));
  }
}

template <class V, int kVectors, int kItems, bool kSlides, class Real>
IMGOPS_OUTLINE void SumBlocks(const Terms<Real> terms, const Items items, int count, Real* output) {
  for (int64_t i = 0; i < items.count; i += kItems) {
    Item at = items.first + items.step * Min(i, items.count - kItems);
    for (int64_t g = 0; g < (kSlides ? items.groups : 1); ++g, at = at + items.group)
      SumItems<V, kVectors, kItems, kSlides>(terms, at, items.step, count, output);
  }
}

// Eight sums keep both units busy, and twelve fit the registers.
template <class V, int kVectors, class Real>
IMGOPS_INLINE void SumChannels(const Terms<Real>& terms, const Items& items, int count,
                               Real* output) {
  constexpr int kItems = kVectors > 2 ? 2 : kMaxItems;
  if (terms.sliding_taps)
    return SumBlocks<V, kVectors, Max(kItems, 3), true>(terms, items, count, output);
  if (items.count < kItems) return SumBlocks<V, kVectors, 1, false>(terms, items, count, output);
  SumBlocks<V, kVectors, kItems, false>(terms, items, count, output);
}

// Calls `visit(V{})` with the narrowest vector that holds `channels`, or else the widest.
template <class Real, int kBytes = kVectorBytes, class Visitor>
IMGOPS_INLINE void WithVectorFor(int64_t channels, const Visitor& visit) {
  if constexpr (kBytes > 16) {
    if (channels * sizeof(Real) <= kBytes / 2)
      return WithVectorFor<Real, kBytes / 2>(channels, visit);
  }
  visit(Vector<Real, kBytes>{});
}

template <class Real>
void SumProducts(Terms<Real> terms, Items items, int64_t channels, Real* output) {
  using Widest = Vector<Real>;
  constexpr int kLanes = kLanesOf<Widest>;
  for (int64_t left = channels; left > 0; left -= 4 * kLanes) {
    const int count = Min<int64_t>(left, 4 * kLanes);
    terms.later.sizes.output = Min<int64_t>(terms.later.sizes.output, count);
    terms.later.sizes.linked = Min<int64_t>(terms.later.sizes.linked, count);
    if (count > 3 * kLanes) {
      SumChannels<Widest, 4>(terms, items, count, output);
    } else if (count > 2 * kLanes) {
      SumChannels<Widest, 3>(terms, items, count, output);
    } else if (count > kLanes) {
      SumChannels<Widest, 2>(terms, items, count, output);
    } else {
      WithVectorFor<Real>(count, [&](auto vector) {
        SumChannels<decltype(vector), 1>(terms, items, count, output);
      });
    }
    items.first = items.first + Item{count, count, 0};
    terms.later.sizes.weights = 0;
  }
}

// The dot products of one item with kTaps of its taps, and then with fewer, while any are left.
template <class V, int kTaps, class Real, class Mask>
IMGOPS_INLINE void DotTaps(const Real* query, const Real* const* taps, int64_t left, int64_t linked,
                           int64_t channels, Mask in_last, Real* output) {
  constexpr int kLanes = kLanesOf<V>;
  for (; left >= kTaps; left -= kTaps, taps += kTaps, output += kTaps) {
    V sums[kTaps] = {};
    int64_t c = 0;
    for (; c + kLanes <= channels; c += kLanes) {
      const V factor = Load<V>(query + c);
      IMGOPS_UNROLL_ALL
      for (int t = 0; t < kTaps; ++t) sums[t] = Fma(factor, Load<V>(taps[t] + linked + c), sums[t]);
    }
    if (c < channels) {  // the lanes beyond the group may hold infinity
      const V factor = (V)(Load<Mask>(query + c) & in_last);
      IMGOPS_UNROLL_ALL
      for (int t = 0; t < kTaps; ++t)
        sums[t] = Fma(factor, (V)(Load<Mask>(taps[t] + linked + c) & in_last), sums[t]);
    }
    const V dots = SumEach<kTaps>(sums);
    memcpy(output, &dots, kTaps * sizeof(Real));
  }
  if constexpr (kTaps > 1) {
    if (left > 0) DotTaps<V, kTaps / 2>(query, taps, left, linked, channels, in_last, output);
  }
}

template <class V, class Real>
IMGOPS_OUTLINE void DotItems(const Real* query, const Real* const* taps, int64_t count,
                             const Items items, int64_t channels, const LaterRows<Real> later,
                             Real* output) {
  decltype(V{} < V{}) in_last;
  for (int i = 0; i < kLanesOf<V>; ++i) in_last[i] = -(i < channels % kLanesOf<V>);
  Item at = items.first;
  for (int64_t i = 0; i < items.count; ++i, at = at + items.step) {
    if (later.any()) later.Prefetch(at);
    DotTaps<V, kLanesOf<V>>(query + at.weights, taps, count, at.linked, channels, in_last,
                            output + at.output);
  }
}

IMGOPS_ISA_END
