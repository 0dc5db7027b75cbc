// Filter and spread, with vectors along the channels of a group.
#pragma once

#include "cc/cpu/local/terms.h"
#include "cc/cpu/simd/lanes.h"

IMGOPS_ISA_BEGIN

// A block of pixels keeps its sums in registers, for one or two vectors of channels.
template <class Real>
class ChannelSums {
  static constexpr int kLanes = kLanesOf<Vector<Real>>, kMaxTeeth = 7;
  // As many as leave registers for the vectors of a column and for a weight.
  static constexpr int PixelsFor(int vectors) {
    return Min(14, (kVectorRegisters - vectors - 1) / vectors);
  }

  // Some teeth of a comb. Of the columns that they reach from a block, those `inside` take part.
  struct Pass {
    int64_t teeth;
    Span inside;
    Item first;  // of those
  };
  struct Block {
    int64_t output, pixels, to_next_tooth, adds;
    Item step;  // from a column to the next
    Span passes;
  };

 public:
  // Returns for how many columns more a filter reads the weights, in a block that is not full.
  int64_t BeginStrip(const Terms<Real>& terms) {
    blocks_.clear(), passes_.clear();
    int64_t beyond = 0;
    for (const ColumnRun& run : terms.strip.runs) {
      const int64_t most = PixelsFor(1 + (terms.channels > kLanes));
      const int64_t size = CeilDiv(run.count, CeilDiv(run.count, most));
      const Item first = terms.At(run, {}, 0), step = terms.At(run, {}, 1) + first * -1;
      Block block{first.output, 0,    run.taps_per_tooth - !terms.spreads * step.weights,
                  run.adds,     step, {}};
      for (int64_t pixel = 0; pixel < run.count;
           pixel += size, block.output += size * step.output) {
        const int64_t pixels = block.pixels = Min(size, run.count - pixel);
        block.passes.begin = passes_.size();
        for (int64_t c = run.combs.begin; c < run.combs.end; ++c) {
          const Comb& comb = terms.strip.combs[c];
          const int64_t shift = pixel - comb.inside.begin, places = comb.inside.size();
          Span teeth = Span{0, comb.teeth}.Inside(shift + pixels - 1, places + pixels - 1);
          while (places > 0 && teeth.size() > 0) {
            const int64_t count = CeilDiv(teeth.size(), CeilDiv<int64_t>(teeth.size(), kMaxTeeth));
            const Span inside = Span{0, pixels + count - 1}.Inside(shift + teeth.begin, places);
            const Item at = terms.At(run, comb, pixel + teeth.begin + inside.begin);
            passes_.push_back({count, inside, at + Item{0, 0, block.to_next_tooth} * teeth.begin});
            teeth.begin += count, beyond = Max(beyond, (count - 1) * run.step);
          }
        }
        block.passes.end = passes_.size(), blocks_.push_back(block);
      }
    }
    return beyond;
  }

  void Run(const Terms<Real>& terms) const {
    const int64_t all = terms.channels, pairs = CeilDiv<int64_t>(all, 2 * kLanes);
    terms.prefetch.Divide(passes_.size() * terms.rows.size() * terms.groups * pairs);
    const int64_t paired = Min(all, (all + kLanes - 1) / (2 * kLanes) * 2 * kLanes);
    for (const Block& block : blocks_) {
      const auto sum_rest = [&](auto v) { Sum<decltype(v), 1>(terms, block, {paired, all}); };
      if (paired > 0) Sum<Vector<Real>, 2>(terms, block, {0, paired});
      if (paired < all) WithVectorFor<Real>(all - paired, sum_rest);
    }
  }

 private:
  template <class V, int kVectors>
  IMGOPS_OUTLINE void Sum(const Terms<Real>& terms, const Block block, Span channels) const {
    constexpr int kPixels = PixelsFor(kVectors), kWidth = kLanesOf<V>;
    Item group{};
    for (int64_t g = terms.groups; g > 0; --g, group = group + terms.group) {
      for (int64_t c = channels.begin; c < channels.end; c += kVectors * kWidth) {
        V sums[kPixels][kVectors] = {};
        for (int64_t i = block.passes.begin; i < block.passes.end; ++i) {
          const Pass& pass = passes_[i];
          InPieces<kMaxTeeth>({0, pass.teeth}, [&](int64_t, auto teeth) IMGOPS_INLINED {
            Add<teeth>(terms, block, pass.inside, group + pass.first + Item{0, c, 0}, sums);
          });
        }
        Real* to = terms.output + group.output + block.output + c;
        const int count = Min<int64_t>(channels.end - c, kVectors * kWidth);
        IMGOPS_UNROLL_ALL
        for (int i = 0; i < kPixels; ++i, to = InRegister(to + block.step.output)) {
          if (i >= block.pixels) break;
          IMGOPS_UNROLL_ALL
          for (int v = 0; v < kVectors; ++v) {
            char* const at = reinterpret_cast<char*>(to + v * kWidth);
            const int bytes = (v < kVectors - 1 ? kWidth : count - v * kWidth) * sizeof(Real);
            StoreUpTo(at, block.adds ? sums[i][v] + LoadUpTo<V>(at, bytes) : sums[i][v], bytes);
          }
        }
      }
    }
  }

  // Column j of a row serves tooth t of pixel j - t.
  template <int kTeeth, class V, int kPixels, int kVectors>
  IMGOPS_INLINE static void Add(const Terms<Real>& terms, const Block& block, Span inside, Item at,
                                V (&sums)[kPixels][kVectors]) {
    for (const auto& row : terms.rows) {
      const Real *from = row.linked + at.linked, *weight = row.weights + at.weights;
      terms.prefetch.NextPart();
#pragma GCC unroll 32
      for (int j = 0; j < kPixels + kTeeth - 1; ++j) {
        if (j >= inside.end) break;
        if (j < inside.begin) continue;
        V values[kVectors];
        for (int v = 0; v < kVectors; ++v) values[v] = InRegister(Load<V>(from + v * kLanesOf<V>));
        IMGOPS_UNROLL_ALL
        for (int t = 0; t < kTeeth; ++t) {
          if (j - t < 0 || j - t >= kPixels) continue;
          const V factor = weight[t * block.to_next_tooth] - V{};
          for (int v = 0; v < kVectors; ++v)
            sums[j - t][v] = Fma(factor, values[v], sums[j - t][v]);
        }
        from += block.step.linked, weight += block.step.weights;
      }
    }
  }

  std::vector<Block> blocks_;
  std::vector<Pass> passes_;
};

IMGOPS_ISA_END
