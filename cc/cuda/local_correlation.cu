// The correlation, in tiles. A team of kRows threads shares a group's channels, and its members
// then swap halves of their sums until each holds the whole ones of one row.
#include "cc/cuda/local_tiles.h"

namespace imgops::cuda {
namespace {

constexpr int kTeam = kRows;

template <class T, class Taps, int kLanes>
struct CorrelationBody : Tiling {
  static constexpr int kMostThreads = kBlockThreads / 2, kLeastBlocks = kLanes > 4 ? 2 : 4;
  // The channels of one load. The members' loads lie side by side.
  static constexpr int kPiece = Min<int>(kLanes, 16 / sizeof(T));
  using Sums = float[kRows][Taps::kMost];

  const T *image, *values;
  T* output;

  IMGOPS_DEVICE void operator()() const {
    const Place at = Locate();
    const TileRows rows = RowsOf(at);
    if (rows.count <= 0) return;
    const int own = Thread() / kTeam, member = Thread() % kTeam, column = at.left + own;
    const bool works = own < columns && column < x.pixels();
    const unsigned pixel = groups * depth, first = member * kPiece;
    const unsigned query = Offset(at, y.pixels(), x.pixels(), rows.first, column, depth) + first;
    const unsigned top = Offset(at, y.in, x.in, rows.top, 0, depth) + first;
    const int start = works ? Start(column) : 0;

    float queries[kRows][kLanes] = {};
    IMGOPS_NO_UNROLL
    for (int along = 0; along < x.taps; ++along) {
      const int source = start + along * x.dilation;
      const bool reads = works && 0 <= source && source < x.in;
      Sums sums = {};
      IMGOPS_NO_UNROLL
      for (int turn = 0; turn < depth; turn += kTeam * kLanes) {
        const bool has_channels = works && turn + member * kLanes < depth;
        if (along == 0 || depth > kTeam * kLanes) {
          Read(values, query + turn, pixel * x.pixels() * rows.step,
               has_channels ? (1u << rows.count) - 1 : 0, queries);
        }
        float near[Taps::kSpan][kLanes];
        Read(image, top + source * pixel + turn, pixel * x.in * y.dilation,
             reads && has_channels ? rows.valid : 0, near);
        rows.still ? Multiply<true>(queries, near, sums) : Multiply<false>(queries, near, sums);
      }
      Halve<kTeam / 2>(sums);
      IMGOPS_UNROLL
      for (int i = 0; i < Taps::kMost; ++i) {
        if (!works || (i >= Taps::kLeast && i >= y.taps)) continue;
        // Against an infinite query, a tap outside the image would score NaN.
        const float score = reads && rows.Reads(member, i) ? sums[0][i] : 0;
        staged()[own * taps + i * x.taps + along].lane[member] = score;
      }
    }
    Sync();
    Write(at, rows);
  }

  IMGOPS_DEVICE static Quad* staged() { return static_cast<Quad*>(SharedMemory()); }

  template <int kCount>
  IMGOPS_DEVICE void Read(const T* tensor, unsigned first, unsigned step, unsigned valid,
                          float (&wide)[kCount][kLanes]) const {
    IMGOPS_UNROLL
    for (int v = 0; v < kLanes; v += kPiece) {
      LoadColumn<kCount, kPiece>(tensor, first + v * kTeam, step, valid, wide[0] + v, kLanes);
    }
  }

  template <bool kStill>
  IMGOPS_DEVICE void Multiply(const float (&queries)[kRows][kLanes],
                              const float (&near)[Taps::kSpan][kLanes], Sums& sums) const {
    IMGOPS_UNROLL
    for (int i = 0; i < Taps::kMost; ++i) {
      if (i >= Taps::kLeast && i >= y.taps) continue;
      IMGOPS_UNROLL
      for (int n = 0; n < kLanes * kRows; ++n) {
        const int v = n / kRows, r = n % kRows;
        sums[r][i] = fmaf(queries[r][v], near[kStill ? i : r + i][v], sums[r][i]);
      }
    }
  }

  // Leaves the sums of kKept rows in the first.
  template <int kKept>
  IMGOPS_DEVICE static void Halve(Sums& sums) {
    const bool upper = Thread() & kKept;
    IMGOPS_UNROLL
    for (int n = 0; n < kKept * Taps::kMost; ++n) {
      float& low = sums[n % kKept][n / kKept];
      const float high = sums[n % kKept + kKept][n / kKept];
      low = (upper ? high : low) + ShuffleXor(upper ? low : high, kKept);
    }
    if constexpr (kKept > 1) Halve<kKept / 2>(sums);
  }

  IMGOPS_DEVICE void Write(const Place& at, const TileRows& rows) const {
    const unsigned pixel = groups * taps, step = pixel * x.pixels() * rows.step;
    const unsigned first = Offset(at, y.pixels(), x.pixels(), rows.first, at.left, taps);
    const int count = Min(columns, x.pixels() - at.left) * taps;
    IMGOPS_UNROLL_BY(2)
    for (int n = Thread(); n < count; n += Threads()) {
      const int column = taps.Quotient(n);
      const Quad quad = staged()[n];
      unsigned to = first + column * pixel + (n - column * taps);
      IMGOPS_UNROLL
      for (int r = 0; r < kRows; ++r, to += step) {
        if (r < rows.count) output[to] = Narrowed<T>(quad.lane[r]);
      }
    }
  }
};

template <class T, class Taps, int kLanes>
void Launch(void* stream, const LocalCall& call) {
  using Body = CorrelationBody<T, Taps, kLanes>;
  Tiling tiling(call);
  const int64_t blocks = call.map.images * tiling.Cut(call.written, Body::kMostThreads / kTeam);
  LaunchBlocks(stream, blocks, CeilDiv(tiling.columns * kTeam, kWarpThreads) * kWarpThreads,
               tiling.columns * tiling.taps * sizeof(Quad),
               Body{tiling, static_cast<const T*>(call.image), static_cast<const T*>(call.values),
                    static_cast<T*>(call.output)});
}

}  // namespace

void CorrelateTiles(void* stream, const LocalCall& call) {
  VisitTileVariant(call, [&](auto bits, auto taps) {
    using T = decltype(bits);
    using Taps = decltype(taps);
    if (call.map.group_channels % (8 * kTeam) == 0 && HasPacks(call, 8)) {
      return Launch<T, Taps, 8>(stream, call);
    }
    HasPacks(call, 4) ? Launch<T, Taps, 4>(stream, call) : Launch<T, Taps, 1>(stream, call);
  });
}

}  // namespace imgops::cuda
