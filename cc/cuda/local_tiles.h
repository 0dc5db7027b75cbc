// What the tiled kernels of the local operators share. They take images with their channels last.
//
// A thread owns kRows pixels of one column, a dilation apart, so each value that it loads serves up
// to kRows taps. The image comes through the first cache. Only the weights, whose taps lie along
// memory, pass through shared memory. A block takes some columns of one group.
//
// Under "inside", the rows next to an edge all have the same window. A tile of those is `still`.
#pragma once

#include <cmath>

#include "cc/core/local.h"
#include "cc/cuda/launch.h"
#include "cc/cuda/pack.h"

namespace imgops::cuda {

constexpr int kRows = 4, kMostTaps = 9;
// Of the rows of a tile, in shared memory.
using Quad = Pack<float, kRows>;

// Each is for a call that Tiling::Takes.
void MixTiles(void* stream, const LocalCall& call);  // a filter or a spread
void CorrelateTiles(void* stream, const LocalCall& call);

struct TiledAxis {
  int in, windows, before;
  Divisor<int32_t> taps, dilation, upsample;

  TiledAxis(const Axis& axis, int64_t upsample)
      : in(axis.in),
        windows(axis.out),
        before(axis.before),
        taps(axis.taps),
        dilation(axis.taps > 1 ? axis.dilation : 1),
        upsample(upsample) {}

  IMGOPS_INLINE int pixels() const { return windows * upsample; }
  // How many of `count` positions are `residue` and a multiple of the dilation.
  IMGOPS_INLINE int Members(int count, int residue) const {
    return dilation.Quotient(count - residue + dilation - 1);
  }
  // Bit c says whether `first + c * dilation` lies in [low, high].
  IMGOPS_INLINE unsigned Within(int first, int count, int low, int high) const {
    if (first > high) return 0;
    const int begin = first < low ? Members(low, first) : 0;
    const int end = Min(dilation.Quotient(high - first) + 1, count);
    return begin < end ? (1u << end) - (1u << begin) : 0;
  }
};

// The rows of values or weights that a block of a filter or a correlation takes.
struct TileRows {
  int first, step, count;
  int top;         // the row of the image under the first tap of the first
  unsigned valid;  // which rows from there on, a dilation apart, lie in the image
  bool still;

  IMGOPS_INLINE bool Reads(int row, int tap) const {
    return valid >> (still ? tap : row + tap) & 1;
  }
};

struct Tiling : HalfKind {
  TiledAxis y, x;
  bool inside;
  int depth, columns = 0;  // the channels of a group, and the columns of a block
  Divisor<int32_t> groups, taps, across, down, residues_x, residues_y, phases;

  static bool Takes(const LocalCall& call) {
    const LocalMap& map = call.map;
    const auto suits = [](const Axis& axis) {
      return (axis.stride == 1 || axis.out == 1) && axis.taps <= kMostTaps && axis.in > 0 &&
             Max<int64_t>(axis.dilation, axis.before) < 1 << 20;
    };
    const bool flat = map.windows[0].IsIdentity() && map.windows[0].in == 1 && map.upsample[0] == 1;
    return call.scalar != Scalar::kDouble && flat && map.group_channels > 0 &&
           map.windows[1].taps > 1 && suits(map.windows[1]) && suits(map.windows[2]);
  }

  explicit Tiling(const LocalCall& call)
      : HalfKind{call.scalar == Scalar::kBFloat16},
        y(call.map.windows[1], call.map.upsample[1]),
        x(call.map.windows[2], call.map.upsample[2]),
        inside(call.map.inside),
        depth(call.map.group_channels),
        groups(call.map.groups),
        taps(call.map.taps()) {}

  // Cuts what is written into blocks of at most so many columns, and gives their number per image.
  int64_t Cut(LocalTensor written, int most_columns) {
    const bool spreads = written == LocalTensor::kImage;
    const int width = spreads ? x.Members(x.in, 0) : x.pixels(),
              height = spreads ? y.in : y.windows;
    across = CeilDiv(width, most_columns), columns = CeilDiv<int>(width, across);
    residues_x = spreads ? Min<int>(x.dilation, x.in) : 1,
    residues_y = Min<int>(y.dilation, height);
    phases = spreads ? 1 : int{y.upsample};
    const int rows = y.Members(height, 0);
    down = inside && !spreads ? 2 + CeilDiv(rows - y.taps + 1, kRows) : CeilDiv(rows, kRows);
    return int64_t{groups} * across * residues_x * phases * down * residues_y;
  }

  struct Place {
    int group, left, residue_x, phase, tile, residue_y, image;
  };
  IMGOPS_DEVICE Place Locate() const {
    int block = Block();
    const int group = Split(groups, &block), left = Split(across, &block) * columns;
    const int residue_x = Split(residues_x, &block), phase = Split(phases, &block);
    const int tile = Split(down, &block), residue_y = Split(residues_y, &block);
    return {group, left, residue_x, phase, tile, residue_y, block};
  }

  IMGOPS_DEVICE TileRows RowsOf(const Place& at) const {
    const int members = y.Members(y.windows, at.residue_y), half = y.taps / 2;
    int first = at.tile * kRows, end = members, top = first * y.dilation - y.before;
    const bool still = inside && at.tile < 2;
    if (inside) {
      const int last_start = members - y.taps, after = last_start + half + 1;
      first = at.tile == 0 ? 0 : at.tile == 1 ? after : half + first - 2 * kRows;
      end = at.tile == 0 ? half : at.tile == 1 ? members : after;
      top = Clamp(first - half, 0, last_start) * y.dilation;
    }
    top += at.residue_y;
    return {(at.residue_y + first * y.dilation) * y.upsample + at.phase,
            y.dilation * y.upsample,
            Min(end - first, kRows),
            top,
            y.Within(top, y.taps + (still ? 0 : kRows - 1), 0, y.in - 1),
            still};
  }

  // The column of the image under the first tap of this column of the values.
  IMGOPS_DEVICE int Start(int column) const {
    const int window = x.upsample.Quotient(column);
    if (!inside) return window - x.before;
    const int number = x.dilation.Quotient(window), residue = window - number * x.dilation;
    return residue +
           Sliding<int>{x.taps, x.Members(x.in, residue)}.Window(number).first * x.dilation;
  }

  // Of a pixel's group, in a tensor with so many values to a group. It may wrap if it is not read.
  IMGOPS_DEVICE unsigned Offset(const Place& at, unsigned height, unsigned width, unsigned row,
                                unsigned column, unsigned values) const {
    return (((at.image * height + row) * width + column) * groups + at.group) * values;
  }

  // With one branch for them all.
  template <int kLanes, class T, int kCount>
  IMGOPS_DEVICE void WidenAll(const Held<Pack<T, kLanes>> (&packs)[kCount], float* wide,
                              int pitch) const {
    const auto widen_as = [&](auto kind) {
      IMGOPS_UNROLL
      for (int n = 0; n < kCount * kLanes; ++n) {
        const auto value =
            Release<Pack<decltype(kind), kLanes>>(packs[n / kLanes]).lane[n % kLanes];
        wide[n / kLanes * pitch + n % kLanes] = Widen(value);
      }
    };
    if constexpr (sizeof(T) == sizeof(float)) {
      widen_as(float{});
    } else {
      is_bfloat16 ? widen_as(BFloat16{}) : widen_as(Half{});
    }
  }

  // `wide[c]` gets the pack at `first + c * step` if bit c of `valid` is set, and else zeros.
  template <int kCount, int kLanes, class T>
  IMGOPS_DEVICE void LoadColumn(const T* tensor, unsigned first, unsigned step, unsigned valid,
                                float* wide, int pitch = kLanes) const {
    using Values = Pack<T, kLanes>;
    Held<Values> packs[kCount];
    IMGOPS_UNROLL
    for (int c = 0; c < kCount; ++c, first += step) {
      packs[c] = valid >> c & 1 ? Hold(Load(reinterpret_cast<const Values*>(tensor + first)))
                                : Held<Values>{};
    }
    WidenAll<kLanes, T>(packs, wide, pitch);
  }
};

// The heights of window that a variant of a kernel takes.
template <int kLeast_, int kMost_>
struct Taps {
  static constexpr int kLeast = kLeast_, kMost = kMost_, kSpan = kRows + kMost - 1;
};

// Calls `visit(T{}, Taps{})` with the variant for this call.
template <class Visitor>
void VisitTileVariant(const LocalCall& call, const Visitor& visit) {
  const auto with_taps = [&](auto bits) {
    const int64_t taps = call.map.windows[1].taps;
    taps <= 5   ? visit(bits, Taps<2, 5>{})
    : taps <= 7 ? visit(bits, Taps<6, 7>{})
                : visit(bits, Taps<8, kMostTaps>{});
  };
  call.scalar == Scalar::kFloat ? with_taps(float{}) : with_taps(uint16_t{});
}

// Whether the image and the values can go in packs of so many channels.
inline bool HasPacks(const LocalCall& call, int lanes) {
  const int bytes = Min(lanes * Element{call.scalar}.bytes(), 16);
  return call.map.group_channels % lanes == 0 &&
         IsAligned(call.written == LocalTensor::kImage ? call.output : call.image, bytes) &&
         IsAligned(call.written == LocalTensor::kValues ? call.output : call.values, bytes);
}

}  // namespace imgops::cuda
