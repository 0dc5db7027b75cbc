// The filter and the spread, in tiles. The spread is a filter whose weights come from the
// neighbours, with their taps mirrored. A team of threads covers the channels of a group.
#include "cc/cuda/local_tiles.h"

namespace imgops::cuda {
namespace {

// Some rows of the tensor that is mixed, whose weights are staged together. A filter has one such
// pass. A spread has one for each phase of `upsample`, and more for the still rows near an edge.
struct Pass {
  int top, step, slots;
  unsigned valid;  // the rows that are read
  unsigned live;   // in a still pass, the thread's rows that take part
  bool still;
  int first_tap;  // of a spread's still pass: that of the thread's first row
};

// The columns that one thread reads. Number m has its weights at
// `staged + m * staged_step - Clamp(start + m, low, high)`.
struct Reach {
  int first, step, count, staged, staged_step, start, low, high;
};

template <class T, class Taps, int kLanes>
struct MixBody : Tiling {
  static constexpr int kMostThreads = kBlockThreads, kLeastBlocks = Taps::kMost > 7 ? 2 : 3;
  using Sums = float[kRows][kLanes];

  bool spreads;
  Divisor<int32_t> team;
  const T *mixed, *weights;
  T* output;

  IMGOPS_DEVICE void operator()() const {
    const Place at = Locate();
    const TileRows rows = spreads ? ImageRows(at) : RowsOf(at);
    const int width = spreads ? x.Members(x.in, at.residue_x) : x.pixels();
    if (rows.count <= 0 || at.left >= width) return;
    const int own = team.Quotient(Thread()), column = at.left + own;
    const int passes = spreads ? y.upsample * x.upsample * (inside ? 3 : 1) : 1;

    IMGOPS_NO_UNROLL
    for (int turn = 0; turn < depth; turn += team * kLanes) {
      const int channel = turn + (Thread() - own * team) * kLanes;
      const bool works = own < columns && column < width && channel < depth;
      Sums sums = {};
      IMGOPS_NO_UNROLL
      for (int number = 0; number < passes; ++number) {
        int edge = number;
        const int phase_x = Split(x.upsample, &edge), phase_y = Split(y.upsample, &edge);
        const Pass pass = spreads
                              ? SpreadPass(at, phase_y, edge)
                              : Pass{rows.top, y.dilation, y.taps, rows.valid, ~0u, rows.still, 0};
        if (spreads && !pass.valid) continue;
        if (turn == 0 || passes > 1) {
          if (turn > 0 || number > 0) Sync();
          spreads ? StageNeighbours(at, pass, phase_x, width) : StageOwn(at, rows);
          Sync();
        }
        if (!works) continue;
        const Reach reach = spreads
                                ? Readers(at, column, phase_x, width)
                                : Reach{Start(column), x.dilation, x.taps, own * taps, 1, 0, 0, 0};
        Add(at, pass, reach, channel, sums);
      }
      if (works)
        Write(at, rows, spreads ? at.residue_x + column * x.dilation : column, channel, sums);
    }
  }

  IMGOPS_DEVICE static Quad* staged() { return static_cast<Quad*>(SharedMemory()); }

  IMGOPS_DEVICE void Add(const Place& at, const Pass& pass, const Reach& reach, int channel,
                         Sums& sums) const {
    const int height = spreads ? y.pixels() : y.in, width = spreads ? x.pixels() : x.in;
    const unsigned pixel = groups * depth, step = pixel * width * pass.step;
    const unsigned top = Offset(at, height, width, pass.top, 0, depth) + channel;
    IMGOPS_NO_UNROLL
    for (int m = 0; m < reach.count; ++m) {
      const int source = reach.first + m * reach.step;
      if (source < 0 || source >= width) continue;
      float column[Taps::kSpan][kLanes];
      LoadColumn<Taps::kSpan, kLanes>(mixed, top + source * pixel, step, pass.valid, column[0]);
      const Quad* const own = staged() + (reach.staged + m * reach.staged_step -
                                          Clamp(reach.start + m, reach.low, reach.high));
      const auto add = [&](int slot, bool still) {
        const Quad weight = own[slot * x.taps];
        IMGOPS_UNROLL
        for (int n = 0; n < kRows * kLanes; ++n) {
          const int r = n / kLanes, v = n % kLanes;
          if (still && !(pass.live >> r & 1)) continue;
          sums[r][v] = fmaf(weight.lane[r], column[still ? slot : r + slot][v], sums[r][v]);
        }
      };
      if (pass.still) {
        IMGOPS_UNROLL
        for (int slot = 0; slot < Taps::kMost; ++slot) {
          if (slot < pass.slots) add(slot, true);
        }
      } else {
        IMGOPS_UNROLL
        for (int slot = 0; slot < Taps::kMost; ++slot) {
          if (slot < Taps::kLeast || slot < pass.slots) add(slot, false);
        }
      }
    }
  }

  IMGOPS_DEVICE void Write(const Place& at, const TileRows& rows, int column, int channel,
                           const Sums& sums) const {
    const int height = spreads ? y.in : y.pixels(), width = spreads ? x.in : x.pixels();
    IMGOPS_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (r >= rows.count) continue;
      Pack<T, kLanes> pack;
      IMGOPS_UNROLL
      for (int v = 0; v < kLanes; ++v) pack.lane[v] = Narrowed<T>(sums[r][v]);
      T* const to = output + Offset(at, height, width, rows.first + r * rows.step, column, depth);
      Store(reinterpret_cast<Pack<T, kLanes>*>(to + channel), pack);
    }
  }

  IMGOPS_DEVICE void Stage(int n, unsigned first, unsigned step, unsigned valid) const {
    Quad quad;
    LoadColumn<kRows, 1>(weights, first, step, valid, quad.lane);
    staged()[n] = quad;
  }

  // As [column, tap]. A tap outside the image gets 0, or an infinite weight would give NaN.
  IMGOPS_DEVICE void StageOwn(const Place& at, const TileRows& rows) const {
    const unsigned pixel = groups * taps, step = pixel * x.pixels() * rows.step;
    const unsigned first = Offset(at, y.pixels(), x.pixels(), rows.first, at.left, taps);
    const unsigned own = (1u << rows.count) - 1;
    const int count = Min(columns, x.pixels() - at.left) * taps;
    IMGOPS_UNROLL_BY(4)
    for (int n = Thread(); n < count; n += Threads()) {
      const int column = taps.Quotient(n), tap = n - column * taps;
      const unsigned reads = rows.still ? ~0u : rows.valid >> x.taps.Quotient(tap);
      Stage(n, first + column * pixel + tap, step, own & reads);
    }
  }

  IMGOPS_DEVICE TileRows ImageRows(const Place& at) const {
    const int first = at.tile * kRows, count = Min(y.Members(y.in, at.residue_y) - first, kRows);
    return {at.residue_y + first * y.dilation, y.dilation, count, 0, 0, false};
  }

  // `edge` is 0 for the windows that move with their pixel, 1 and 2 for the still ones at each end.
  IMGOPS_DEVICE Pass SpreadPass(const Place& at, int phase, int edge) const {
    const int first = at.tile * kRows, half = y.taps / 2, step = y.dilation * y.upsample;
    const int last_start = y.Members(y.in, at.residue_y) - y.taps;
    const auto window = [&](int number) { return at.residue_y + number * y.dilation; };
    if (edge == 0) {
      const int top = window(first - (y.taps - 1)) + y.before, count = y.taps + kRows - 1;
      const unsigned valid = inside ? y.Within(top, count, window(half), window(last_start + half))
                                    : y.Within(top, count, 0, y.windows - 1);
      return {top * y.upsample + phase, step, y.taps, valid, ~0u, false, 0};
    }
    const int first_tap = edge == 1 ? first : first - last_start;
    const int slots = edge == 1 ? half : y.taps - 1 - half;
    const int begin = Clamp(-first_tap, 0, kRows), end = Clamp(y.taps - first_tap, 0, kRows);
    const unsigned live = (1u << end) - (1u << begin);
    const int top = window(edge == 1 ? 0 : last_start + half + 1) * y.upsample + phase;
    return {top, step, slots, live ? (1u << slots) - 1 : 0, live, true, first_tap};
  }

  // The windows over a column of the image, by their numbers among those of its residue.
  IMGOPS_DEVICE Interval<int> WindowsOver(int column, int width) const {
    if (inside) return Sliding<int>{x.taps, width}.WindowsOver(column);
    return {column - (x.taps - 1) + x.taps / 2, column + x.taps / 2};
  }
  IMGOPS_DEVICE int ColumnOf(const Place& at, int window, int phase) const {
    return (at.residue_x + x.before + (window - x.taps / 2) * x.dilation) * x.upsample + phase;
  }

  IMGOPS_DEVICE Reach Readers(const Place& at, int column, int phase, int width) const {
    const auto [first, last] = WindowsOver(column, width);
    const int staged = (first - WindowsOver(at.left, width).first) * taps + column;
    return {ColumnOf(at, first, phase),
            x.dilation * x.upsample,
            last - first + 1,
            staged,
            taps,
            first - x.taps / 2,
            inside ? 0 : INT32_MIN,
            inside ? width - x.taps : INT32_MAX};
  }

  // As [window, slot, tap along the row], where slot s weighs row s of the column that is read.
  IMGOPS_DEVICE void StageNeighbours(const Place& at, const Pass& pass, int phase,
                                     int width) const {
    const int first = WindowsOver(at.left, width).first;
    const int last = WindowsOver(Min(at.left + columns, width) - 1, width).last;
    const unsigned pixel = groups * taps, row = pixel * x.pixels() * pass.step;
    const unsigned top = Offset(at, y.pixels(), x.pixels(), pass.top, 0, taps);
    IMGOPS_UNROLL_BY(4)
    for (int n = Thread(); n < (last - first + 1) * taps; n += Threads()) {
      int window = n, slot = Split(taps, &window);
      const int along = Split(x.taps, &slot), column = ColumnOf(at, first + window, phase);
      const int tap = (pass.still ? pass.first_tap : y.taps - 1 - slot) * x.taps + along;
      const unsigned reads = !pass.still ? pass.valid >> slot : slot < pass.slots ? pass.live : 0;
      Stage(n, top + slot * row + column * pixel + tap, pass.still ? unsigned(x.taps) : row,
            0 <= column && column < x.pixels() ? reads : 0);
    }
  }
};

template <class T, class Taps, int kLanes>
void Launch(void* stream, const LocalCall& call) {
  Tiling tiling(call);
  const bool spreads = call.written == LocalTensor::kImage;
  const int packs = tiling.depth / kLanes,
            team = CeilDiv(packs, CeilDiv(packs, kLanes > 1 ? 32 : 8));
  const int halo = !spreads ? 0 : (tiling.x.taps - 1) * (tiling.inside ? 2 : 1);
  const int column_bytes = tiling.taps * sizeof(Quad);
  const int most = Min(kBlockThreads / team, kMostSharedBytes / column_bytes - halo);
  const int64_t blocks = call.map.images * tiling.Cut(call.written, most);
  LaunchBlocks(stream, blocks, CeilDiv(tiling.columns * team, kWarpThreads) * kWarpThreads,
               (tiling.columns + halo) * column_bytes,
               MixBody<T, Taps, kLanes>{
                   tiling, spreads, team, static_cast<const T*>(spreads ? call.values : call.image),
                   static_cast<const T*>(call.weights), static_cast<T*>(call.output)});
}

}  // namespace

void MixTiles(void* stream, const LocalCall& call) {
  VisitTileVariant(call, [&](auto bits, auto taps) {
    using T = decltype(bits);
    using Taps = decltype(taps);
    HasPacks(call, 4) ? Launch<T, Taps, 4>(stream, call) : Launch<T, Taps, 1>(stream, call);
  });
}

}  // namespace imgops::cuda
