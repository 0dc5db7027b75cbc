// All three products with vectors along the pixels, in rows that are planes. There is one run, of
// adjacent pixels, and each comb is one tap.
#pragma once

#include "cc/cpu/local/terms.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

template <class Real>
class PixelProducts {
  using V = Vector<Real>;
  using Row = typename Terms<Real>::Row;
  // A block is two vectors of pixels, and has sums for up to four channels or rows.
  static constexpr int kLanes = kLanesOf<V>, kPixels = 2 * kLanes, kMostSums = 4;

  // One tap of a row, for one block. It reads only the pixels for which the tap lies inside.
  struct Column {
    int64_t linked, weights;
    uint8_t first[2], end[2];  // of each vector's lanes

    // Calls `visit(read)`, where `read(block, v)` gives vector v of a block.
    template <class Visitor>
    IMGOPS_INLINE void WithReader(const Visitor& visit) const {
      const auto whole = [&](const Real* block, int v) { return Load<V>(block + v * kLanes); };
      const auto part = [own = *this](const Real* block, int v) IMGOPS_INLINED {
        const char* const address = reinterpret_cast<const char*>(block + v * kLanes);
        return LoadPart<V>(address, own.end[v] * sizeof(Real), own.first[v] * sizeof(Real));
      };
      first[0] == 0 && end[1] == kLanes ? visit(whole) : visit(part);
    }
  };

 public:
  void BeginStrip(const Terms<Real>& terms) {
    const ColumnRun& run = terms.strip.runs[0];
    columns_.clear();
    for (int64_t x = 0; x < run.count; x += kPixels) {
      for (const Comb& comb : terms.strip.combs) {
        const Item at = terms.At(run, comb, Clamp(x, comb.inside.begin - kPixels, comb.inside.end));
        const auto lane = [&](int64_t pixel) -> uint8_t {
          return Clamp<int64_t>(pixel - x, 0, kLanes);
        };
        const auto [begin, end] = comb.inside;
        columns_.push_back({at.linked,
                            at.weights,
                            {lane(begin), lane(begin - kLanes)},
                            {lane(end), lane(end - kLanes)}});
      }
    }
  }

  void Run(const Terms<Real>& terms, bool correlates) const {
    const int64_t count = correlates ? terms.rows.size() : terms.channels;
    terms.prefetch.Divide(columns_.size() * terms.groups * CeilDiv<int64_t>(count, kMostSums));
    for (int64_t group = 0; group < terms.groups; ++group) {
      InPieces<kMostSums>({0, count}, [&](int64_t first, auto size) {
        if (correlates) return Score<size>(terms, terms.group * group, &terms.rows[first]);
        Sum<size>(terms, terms.group * group +
                             Item{terms.channel.output, terms.channel.linked, 0} * first);
      });
    }
  }

 private:
  IMGOPS_INLINE static void Write(Real* to, const V (&block)[2], int64_t count) {
    if (count >= kPixels) return Store(to, block[0]), Store(to + kLanes, block[1]);
    WriteValues(to, block[0], Min<int64_t>(count, kLanes));
    if (count > kLanes) WriteValues(to + kLanes, block[1], count - kLanes);
  }

  template <int kChannels>
  IMGOPS_OUTLINE void Sum(const Terms<Real>& terms, Item base) const {
    const int64_t width = terms.strip.columns.size(), pitch = terms.channel.linked;
    const Column* next = columns_.data();
    for (int64_t x = 0; x < width; x += kPixels) {
      V sums[kChannels][2] = {};
      for (size_t taps = terms.strip.combs.size(); taps > 0; --taps) {
        const Column& column = *next++;
        terms.prefetch.NextPart();
        column.WithReader([&](const auto& read) IMGOPS_INLINED {
          for (const Row& row : terms.rows) {
            const Real* const weights = row.weights + (base.weights + column.weights);
            const Real* from = row.linked + (base.linked + column.linked);
            for (int i = 0; terms.weights_ahead && i < 2 * kVectorBytes; i += kLineBytes)
              Prefetch<kToSecondCache>(weights, terms.weights_ahead + i);
            const V factors[] = {read(weights, 0), read(weights, 1)};
            IMGOPS_UNROLL_ALL
            for (int c = 0; c < kChannels; ++c, from += pitch) {
              for (int v = 0; v < 2; ++v) sums[c][v] = Fma(factors[v], read(from, v), sums[c][v]);
            }
          }
        });
      }
      IMGOPS_UNROLL_ALL
      for (int c = 0; c < kChannels; ++c)
        Write(terms.output + base.output + c * terms.channel.output + x, sums[c], width - x);
    }
  }

  template <int kRows>
  IMGOPS_OUTLINE void Score(const Terms<Real>& terms, Item base, const Row* first_row) const {
    const int64_t width = terms.strip.columns.size(), taps = terms.row_taps;
    const Item pitch = terms.channel;
    const Real* from[kRows];
    Real* to[kRows];
    for (int r = 0; r < kRows; ++r)
      from[r] = first_row[r].linked + base.linked,
      to[r] = terms.output + base.output + first_row[r].tap * pitch.output;
    const Column* next = columns_.data();
    for (int64_t x = 0; x < width; x += kPixels) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Column& column = *next++;
        terms.prefetch.NextPart();
        V sums[kRows][2] = {};
        const Real* query = terms.query + base.weights + x;
        column.WithReader([&](const auto& read) IMGOPS_INLINED {
          for (int64_t c = 0, linked = column.linked; c < terms.channels;
               ++c, query += pitch.weights, linked += pitch.linked) {
            const V factors[] = {read(query, 0), read(query, 1)};
            IMGOPS_UNROLL_ALL
            for (int r = 0; r < kRows; ++r) {
              for (int v = 0; v < 2; ++v)
                sums[r][v] = Fma(factors[v], read(from[r] + linked, v), sums[r][v]);
            }
          }
        });
        IMGOPS_UNROLL_ALL
        for (int r = 0; r < kRows; ++r) Write(to[r] + tap * pitch.output + x, sums[r], width - x);
      }
    }
  }

  std::vector<Column> columns_;  // for each block, and in it for each comb
};

IMGOPS_ISA_END
