// The correlation, with vectors along the channels of a group.
#pragma once

#include "cc/cpu/local/terms.h"
#include "cc/cpu/simd/lanes.h"

IMGOPS_ISA_BEGIN

// Each tap has an address. One that lies outside borrows a place inside, and its score is cleared.
template <class Real>
class ChannelDots {
  using Word = WordOf<Real>;
  static constexpr int kMostVectors = 4;  // that are multiplied at once
  // Adjacent pixels that have the same taps of a row inside.
  struct Zone {
    Span pixels, taps;
  };

 public:
  void BeginStrip(const LocalPlan& plan, const Strip& strip) {
    const LocalAxis<int64_t>& axis = plan.axes[2];
    dilation_ = axis.dilation, starts_.clear(), zones_.clear();
    for (int64_t x = 0; x < strip.columns.size(); ++x) {
      const int64_t start = axis.Start(axis.upsample.Quotient(strip.columns.begin + x));
      const Span taps = plan.TapsInside(2, start);
      if (x == 0 || taps.begin != zones_.back().taps.begin || taps.end != zones_.back().taps.end)
        zones_.push_back({{x, x}, taps});
      ++zones_.back().pixels.end;
      starts_.push_back(start + taps.begin * dilation_ - strip.linked_columns.begin);
    }
  }

  void Run(const Terms<Real>& terms) {
    const int64_t vectors = CeilDiv<int64_t>(terms.channels, kLanesOf<Vector<Real>>);
    terms.prefetch.Divide(starts_.size() * terms.groups);
    for (const auto& [pixels, taps] : zones_) {
      const int64_t scores = terms.column.output;
      std::fill_n(terms.output + pixels.begin * scores, !taps.size() * pixels.size() * scores, 0);
      if (taps.size() == 0) continue;
      addresses_.assign(terms.taps, terms.rows[0].linked), kept_.assign(terms.taps, 0);
      for (const auto& row : terms.rows) {
        for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
          addresses_[row.tap + tap] =
              row.linked + (tap - taps.begin) * dilation_ * terms.column.linked;
          kept_[row.tap + tap] = -1;
        }
      }
      const auto score = [&, pixels = pixels](auto vector, auto count) {
        using V = decltype(vector);
        if (terms.channels % kLanesOf<V>) return Score<V, count, true>(terms, pixels);
        Score<V, count, count == 0>(terms, pixels);
      };
      WithConstant<1, 2, 3, kMostVectors, 0>(vectors, [&](auto count) {
        if constexpr (count == 1)
          WithVectorFor<Real>(terms.channels, [&](auto v) { score(v, count); });
        if constexpr (count != 1) score(Vector<Real>{}, count);
      });
    }
  }

 private:
  // A group's channels take kVectors, or with 0 any number.
  template <class V, int kVectors, bool kEndsEarly>
  IMGOPS_OUTLINE void Score(const Terms<Real>& terms, Span pixels) const {
    using Mask = Vector<Word, sizeof(V)>;
    constexpr int kLanes = kLanesOf<V>;
    const int64_t channels = terms.channels, taps = terms.taps, groups = terms.groups;
    const int64_t before = kVectors ? 0 : CeilDiv<int64_t>(channels, kLanes) - kMostVectors;
    Mask in_last;
    for (int i = 0; i < kLanes; ++i) in_last[i] = i;
    in_last = (Mask)(in_last <= Word((channels - 1) % kLanes));
    const Real* const* const addresses = addresses_.data();
    const Word* const kept = kept_.data();
    const Real* query = terms.query + pixels.begin * groups * channels;
    Real* output = terms.output + pixels.begin * groups * taps;
    for (int64_t x = pixels.begin; x < pixels.end; ++x) {
      int64_t linked = starts_[x] * groups * channels;
      for (int64_t g = 0; g < groups; ++g, linked += channels, query += channels, output += taps) {
        terms.prefetch.NextPart();
        InPieces<kLanes, true>({0, taps}, [&](int64_t tap, auto size) IMGOPS_INLINED {
          constexpr int kTaps = size;
          V sums[kTaps];
          const auto add = [&](int64_t first, auto vectors, auto ends) IMGOPS_INLINED {
            // The lanes beyond the group may hold infinity.
            const auto read = [&](const Real* from, int v) IMGOPS_INLINED {
              const V values = Load<V>(from + (first + v) * kLanes);
              return kEndsEarly && ends && v == vectors - 1 ? (V)((Mask)values & in_last) : values;
            };
            V factors[vectors];
            for (int v = 0; v < vectors; ++v) factors[v] = read(query, v);
            IMGOPS_UNROLL_ALL
            for (int t = 0; t < kTaps; ++t) {
              const Real* const from = addresses[tap + t] + linked;
              V sum = ends ? factors[0] * read(from, 0) : Fma(factors[0], read(from, 0), sums[t]);
              for (int v = 1; v < vectors; ++v) sum = Fma(factors[v], read(from, v), sum);
              sums[t] = InRegister(sum);
            }
          };
          add(before, Constant<kVectors ? kVectors : kMostVectors>{}, std::true_type{});
          InPieces<kMostVectors, true>(
              {0, before}, [&](int64_t first, auto vectors)
                               IMGOPS_INLINED { add(first, vectors, std::false_type{}); });
          const V scores = SumEach<size>(sums);
          using Scores = Vector<Word, size * sizeof(Word)>;
          Store(output + tap, Load<Scores>(&scores) & Load<Scores>(kept + tap));
        });
      }
    }
  }

  int64_t dilation_ = 1;
  std::vector<int64_t> starts_;  // for each pixel, the column of its first tap inside
  std::vector<Zone> zones_;
  std::vector<const Real*> addresses_;
  std::vector<Word> kept_;  // all bits or none
};

IMGOPS_ISA_END
