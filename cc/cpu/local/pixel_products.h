// The multiply-adds of the local kernels, with vectors along the pixels, for groups of few
// channels.
#pragma once

#include "cc/cpu/local/products.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

// Adjacent pixels of one group, in rows that are planes.
struct Pixels {
  Item first, pitch;  // the second is from channel to channel
  int64_t count, channels;
  int64_t ahead;  // the bytes to the next row of the tensor with a channel per tap, to prefetch
};

// Calls `visit(first, count, vectors)` for one or two vectors at a time. The last may overlap.
template <class Real, class Visitor>
IMGOPS_INLINE void CoverPixels(int64_t total, const Visitor& visit) {
  constexpr int kLanes = Wide<Real>::kLanes;
  int64_t i = 0;
  for (; i + 2 * kLanes <= total; i += 2 * kLanes)
    visit(i, kLanes, std::integral_constant<int, 2>{});
  if (total < kLanes) return visit(0, total, std::integral_constant<int, 1>{});
  for (; i < total; i += kLanes)
    visit(Min(i, total - kLanes), kLanes, std::integral_constant<int, 1>{});
}

template <int kChannels, class Real>
IMGOPS_OUTLINE void SumPixelsOf(const Terms<Real> terms, const Pixels pixels, Real* output) {
  constexpr int kLanes = Wide<Real>::kLanes;
  CoverPixels<Real>(pixels.count, [&](int64_t x, int count,
                                      auto vectors) __attribute__((always_inline)) {
    constexpr int kVectors = vectors;
    Vector<Real> sums[kChannels][kVectors] = {};
    for (const auto* row = terms.rows; row != terms.rows_end; ++row) {
      const Real *const linked = row->linked + pixels.first.linked + x, *const weights =
                                                                            row->weights +
                                                                            pixels.first.weights +
                                                                            x;
      for (const auto* column = terms.columns; column != terms.columns_end; ++column) {
        const Real *const from = linked + column->linked, *const weight = weights + column->weights;
        Prefetch<kToSecondCache>(reinterpret_cast<const char*>(weight), pixels.ahead);
        IMGOPS_UNROLL_ALL
        for (int v = 0; v < kVectors; ++v) {
          const auto factor = ReadValues(weight + v * kLanes, count);
          IMGOPS_UNROLL_ALL
          for (int c = 0; c < kChannels; ++c)
            sums[c][v] = Fma(factor, ReadValues(from + c * pixels.pitch.linked + v * kLanes, count),
                             sums[c][v]);
        }
      }
    }
    IMGOPS_UNROLL_ALL
    for (int i = 0; i < kChannels * kVectors; ++i) {
      Real* const to = output + pixels.first.output + i / kVectors * pixels.pitch.output + x;
      WriteValues(to + i % kVectors * kLanes, sums[i / kVectors][i % kVectors], count);
    }
  });
}

template <int kChannels = 4, class Real>
void SumPixels(const Terms<Real>& terms, Pixels pixels, Real* output) {
  for (; pixels.channels >= kChannels; pixels.channels -= kChannels) {
    SumPixelsOf<kChannels>(terms, pixels, output);
    pixels.first = pixels.first + Item{pixels.pitch.output, pixels.pitch.linked, 0} * kChannels;
  }
  if constexpr (kChannels > 1) SumPixels<kChannels - 1>(terms, pixels, output);
}

// A tap that is null scores 0. With a kChannels, the query stays in registers.
template <int kChannels = 3, class Real>
IMGOPS_OUTLINE void DotPixels(const Real* query, const Real* const* taps, int64_t tap_count,
                              const Pixels pixels, Real* output) {
  constexpr int kLanes = Wide<Real>::kLanes;
  if constexpr (kChannels > 0) {
    if (pixels.channels != kChannels)
      return DotPixels<kChannels - 1>(query, taps, tap_count, pixels, output);
  }
  CoverPixels<Real>(
      pixels.count, [&](int64_t x, int count, auto vectors) __attribute__((always_inline)) {
        constexpr int kVectors = vectors;
        const auto factor = [&](int64_t c, int v) {
          return ReadValues(
              query + pixels.first.weights + c * pixels.pitch.weights + x + v * kLanes, count);
        };
        Vector<Real> held[Max(kChannels, 1)][kVectors];
        for (int i = 0; i < kChannels * kVectors; ++i)
          held[i / kVectors][i % kVectors] = factor(i / kVectors, i % kVectors);
        Real* to = output + pixels.first.output + x;
        for (int64_t tap = 0; tap < tap_count; ++tap, to += pixels.pitch.output) {
          Vector<Real> sums[kVectors] = {};
          for (int64_t c = 0; taps[tap] && c < (kChannels ? kChannels : pixels.channels); ++c) {
            const Real* const from = taps[tap] + pixels.first.linked + c * pixels.pitch.linked + x;
            for (int v = 0; v < kVectors; ++v)
              sums[v] = Fma(kChannels ? held[c][v] : factor(c, v),
                            ReadValues(from + v * kLanes, count), sums[v]);
          }
          for (int v = 0; v < kVectors; ++v) WriteValues(to + v * kLanes, sums[v], count);
          Prefetch<kToSecondCache>(reinterpret_cast<const char*>(to), pixels.ahead);
        }
      });
}

IMGOPS_ISA_END
