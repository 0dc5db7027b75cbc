// Moves values between the lanes of vectors of any width.
//
// Each step works within blocks of 16 bytes or on whole blocks, which is one instruction anywhere.
#pragma once

#include <utility>

#include "cc/cpu/simd/bytes.h"

IMGOPS_ISA_BEGIN

template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(V{}[0]);
template <class V>
constexpr int kBlockLanes = Min<int>(16 / sizeof(V{}[0]), kLanesOf<V>);

// Lane i of the result is lane `Rule::Source(i)` of `a` followed by `b`.
template <class Rule, class V, int... kLane>
IMGOPS_INLINE V Pick(V a, V b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Rule::Source(kLane)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Rule::Source(kLane)...});
#endif
}

template <class Rule, class V>
IMGOPS_INLINE V Pick(V a, V b) {
  return Pick<Rule>(a, b, std::make_integer_sequence<int, kLanesOf<V>>{});
}

// In each span of lanes: the units of one half of `a` and of `b`, in turn.
template <int kLanes, int kUnit, int kSpan, int kHalf>
struct Zip {
  static constexpr int Source(int lane) {
    const int unit = lane % kSpan / kUnit, own = unit / 2 * kUnit + lane % kUnit;
    return unit % 2 * kLanes + lane / kSpan * kSpan + kHalf * kSpan / 2 + own;
  }
};

// In each span of lanes: every other unit of `a`, and then of `b`.
template <int kLanes, int kUnit, int kSpan, int kOdd>
struct Unzip {
  static constexpr int Source(int lane) {
    const int own = (lane % (kSpan / 2) / kUnit * 2 + kOdd) * kUnit + lane % kUnit;
    return lane % kSpan / (kSpan / 2) * kLanes + lane / kSpan * kSpan + own;
  }
};

// Transposes the square of units that each span forms across vectors `kStep` apart.
template <int kUnit, int kSpan, int kStep, class V>
IMGOPS_INLINE void TransposeUnits(V* rows) {
  constexpr int kRows = kSpan / kUnit;
  if constexpr (kRows > 1) {
    IMGOPS_UNROLL_ALL
    for (int round = 1; round < kRows; round *= 2) {
      V zipped[kRows];
      IMGOPS_UNROLL_ALL
      for (int i = 0; i < kRows / 2; ++i) {
        const V a = rows[i * kStep], b = rows[(i + kRows / 2) * kStep];
        zipped[2 * i] = Pick<Zip<kLanesOf<V>, kUnit, kSpan, 0>>(a, b);
        zipped[2 * i + 1] = Pick<Zip<kLanesOf<V>, kUnit, kSpan, 1>>(a, b);
      }
      IMGOPS_UNROLL_ALL
      for (int i = 0; i < kRows; ++i) rows[i * kStep] = zipped[i];
    }
  }
}

// Of as many vectors as each has lanes.
template <class V>
IMGOPS_INLINE void TransposeSquare(V* rows) {
  constexpr int kBlock = kBlockLanes<V>;
  IMGOPS_UNROLL_ALL
  for (int i = 0; i < kLanesOf<V>; i += kBlock) TransposeUnits<1, kBlock, 1>(rows + i);
  IMGOPS_UNROLL_ALL
  for (int i = 0; i < kBlock; ++i) TransposeUnits<kBlock, kLanesOf<V>, kBlock>(rows + i);
}

// Lane i of the result is the sum of the lanes of `vectors[i]`. kCount is a power of two.
template <int kCount, int kSummed = 1, class V>
IMGOPS_INLINE V SumEach(V* vectors) {
  constexpr int kLanes = kLanesOf<V>, kBlock = kBlockLanes<V>;
  if constexpr (kSummed == kLanes) {
    return vectors[0];
  } else {
    constexpr int kUnit = kSummed < kBlock ? 1 : kBlock, kSpan = kSummed < kBlock ? kBlock : kLanes;
    constexpr int kPairs = Max(kCount / 2, 1);
    IMGOPS_UNROLL_ALL
    for (int i = 0; i < kPairs; ++i) {
      const V a = vectors[2 * i], b = vectors[2 * i + (kCount > 1)];
      vectors[i] =
          Pick<Unzip<kLanes, kUnit, kSpan, 0>>(a, b) + Pick<Unzip<kLanes, kUnit, kSpan, 1>>(a, b);
    }
    return SumEach<kPairs, 2 * kSummed>(vectors);
  }
}

IMGOPS_ISA_END
