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
    ByteRange inside[2];
    int64_t linked, weights;

    IMGOPS_INLINE V Read(const Real* first, int v) const {
      return (V)inside[v].Read(reinterpret_cast<const char*>(first + v * kLanes));
    }
  };

 public:
  void BeginStrip(const Terms<Real>& terms) {
    const ColumnRun& run = terms.strip.runs[0];
    columns_.clear();
    for (int64_t x = 0; x < run.count; x += kPixels) {
      for (const Comb& comb : terms.strip.combs) {
        const auto range = [&](int64_t first) {
          const Span lanes = Span{0, kLanes}.Inside(first - comb.inside.begin, comb.inside.size());
          return ByteRange{int(lanes.begin * sizeof(Real)), int(lanes.end * sizeof(Real))};
        };
        const Item at = terms.At(run, comb, Clamp(x, comb.inside.begin - kPixels, comb.inside.end));
        columns_.push_back({{range(x), range(x + kLanes)}, at.linked, at.weights});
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
  IMGOPS_INLINE static void Write(Real* to, V first, V second, int64_t count) {
    if (count >= kPixels) return Store(to, first), Store(to + kLanes, second);
    WriteValues(to, first, Min<int64_t>(count, kLanes));
    if (count > kLanes) WriteValues(to + kLanes, second, count - kLanes);
  }

  template <int kChannels>
  IMGOPS_OUTLINE void Sum(const Terms<Real>& terms, Item base) const {
    const int64_t width = terms.strip.columns.size(), pitch = terms.channel.linked,
                  taps = terms.strip.combs.size();
    const Column* next = columns_.data();
    for (int64_t x = 0; x < width; x += kPixels) {
      V sums[kChannels][2] = {};
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Column column = *next++;
        terms.prefetch.NextPart();
        for (const Row& row : terms.rows) {
          const Real* const weights = row.weights + (base.weights + column.weights);
          const Real* from = row.linked + (base.linked + column.linked);
          for (int i = 0; terms.weights_ahead && i < 2 * kVectorBytes; i += kLineBytes)
            Prefetch<kToSecondCache>(reinterpret_cast<const char*>(weights),
                                     terms.weights_ahead + i);
          const V factors[] = {column.Read(weights, 0), column.Read(weights, 1)};
          IMGOPS_UNROLL_ALL
          for (int c = 0; c < kChannels; ++c, from += pitch) {
            for (int v = 0; v < 2; ++v)
              sums[c][v] = Fma(factors[v], column.Read(from, v), sums[c][v]);
          }
        }
      }
      IMGOPS_UNROLL_ALL
      for (int c = 0; c < kChannels; ++c)
        Write(terms.output + base.output + c * terms.channel.output + x, sums[c][0], sums[c][1],
              width - x);
    }
  }

  template <int kRows>
  IMGOPS_OUTLINE void Score(const Terms<Real>& terms, Item base, const Row* first_row) const {
    const int64_t width = terms.strip.columns.size(), taps = terms.row_taps,
                  channels = terms.channels;
    const Item pitch = terms.channel;
    const Real* from[kRows];
    Real* to[kRows];
    for (int r = 0; r < kRows; ++r)
      from[r] = first_row[r].linked + base.linked,
      to[r] = terms.output + base.output + first_row[r].tap * pitch.output;
    const Column* next = columns_.data();
    for (int64_t x = 0; x < width; x += kPixels) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Column column = *next++;
        terms.prefetch.NextPart();
        V sums[kRows][2] = {};
        const Real* query = terms.query + base.weights + x;
        for (int64_t c = 0, linked = column.linked; c < channels;
             ++c, query += pitch.weights, linked += pitch.linked) {
          const V factors[] = {column.Read(query, 0), column.Read(query, 1)};
          IMGOPS_UNROLL_ALL
          for (int r = 0; r < kRows; ++r) {
            for (int v = 0; v < 2; ++v)
              sums[r][v] = Fma(factors[v], column.Read(from[r] + linked, v), sums[r][v]);
          }
        }
        IMGOPS_UNROLL_ALL
        for (int r = 0; r < kRows; ++r)
          Write(to[r] + tap * pitch.output + x, sums[r][0], sums[r][1], width - x);
      }
    }
  }

  std::vector<Column> columns_;  // for each block, and in it for each comb
};

IMGOPS_ISA_END
