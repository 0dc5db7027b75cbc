// Neighbourhood attention in one pass, and its gradient in two, on tensor cores.
//
// A warp owns 16 pixels of one head, and meets the pixels that they link with, 16 of a row at a
// time. Every operand comes straight from the first cache: a lane loads 8 neighbouring channels,
// since the order of a dot product is free. Only the bias and its gradient use shared memory.
#include "cc/cuda/attention.h"
#include "cc/cuda/pack.h"
#include "cc/cuda/tensor_cores.h"

namespace imgops::cuda {

#ifdef IMGOPS_TENSOR_CORES
namespace {

// The sums for both the keys and the values of the widest heads would not fit the registers.
enum Pass { kForward, kQueries, kKeysAndValues, kKeys, kValues };
constexpr float kNothing = -1e30f;

// 16 pixels: a lane holds a quarter of the channels of pixel `lane / 4`, and of the one 8 further.
template <class T, int kDepth>
struct Pixels {
  static constexpr int kParts = kDepth / 32;
  using Words = Pack<uint32_t, 4>;
  // A lane's 8 of the 16x16 links: [half of the others][2 * which own pixel + which of a pair].
  using Links = float[2][4];
  using Sums = float[4 * kParts][4];

  Words words[2][kParts];

  IMGOPS_DEVICE static Pixels Read(const void* tensor, const int (&tokens)[2]) {
    Pixels pixels;
    IMGOPS_UNROLL
    for (int i = 0; i < 2 * kParts; ++i) {
      const Words* const from = static_cast<const Words*>(tensor) + Offset(tokens[i / kParts]);
      pixels.words[i / kParts][i % kParts] = Load(from + i % kParts * 4);
    }
    return pixels;
  }

  IMGOPS_DEVICE static void Write(void* tensor, int token, int own, float factor,
                                  const Sums& sums) {
    IMGOPS_UNROLL
    for (int part = 0; part < kParts; ++part) {
      Words pack;
      IMGOPS_UNROLL
      for (int i = 0; i < 4; ++i) {
        pack.lane[i] =
            Pair<T>(sums[4 * part + i][2 * own] * factor, sums[4 * part + i][2 * own + 1] * factor);
      }
      Store(static_cast<Words*>(tensor) + Offset(token) + 4 * part, pack);
    }
  }

  IMGOPS_DEVICE void AddDots(const Pixels& other, Links& dots) const {
    IMGOPS_UNROLL
    for (int n = 0; n < 4 * kParts; ++n) {
      const int part = n / 4, word = n / 2 % 2 * 2, half = n % 2;
      const uint32_t *upper = words[0][part].lane + word, *lower = words[1][part].lane + word;
      const uint32_t* const b = other.words[half][part].lane + word;
      MultiplyAdd<T>(dots[half], {upper[0], lower[0], upper[1], lower[1]}, b[0], b[1]);
    }
  }

  IMGOPS_DEVICE void AddWeighted(const Links& w, Sums& sums) const {
    const uint32_t a[4] = {Pair<T>(w[0][0], w[0][1]), Pair<T>(w[0][2], w[0][3]),
                           Pair<T>(w[1][0], w[1][1]), Pair<T>(w[1][2], w[1][3])};
    IMGOPS_UNROLL
    for (int i = 0; i < 4 * kParts; ++i) {
      MultiplyAdd<T>(sums[i], a, Transposed(words[0][i / 4].lane[i % 4]),
                     Transposed(words[1][i / 4].lane[i % 4]));
    }
  }

  // The lane's share of that of one of its two pixels.
  IMGOPS_DEVICE float Dot(const Pixels& other, int own) const {
    float sum = 0;
    IMGOPS_UNROLL
    for (int n = 0; n < 8 * kParts; ++n) {
      const auto at = [&](const Pixels& p) {
        return Widen(T{static_cast<uint16_t>(p.words[own][n / 8].lane[n / 2 % 4] >> n % 2 * 16)});
      };
      sum = fmaf(at(*this), at(other), sum);
    }
    return sum;
  }

  IMGOPS_DEVICE static unsigned Offset(int token) { return token * (kDepth / 8u) + Thread() % 4u; }
};

IMGOPS_DEVICE float QuadSum(float x) { return x += ShuffleXor(x, 1), x + ShuffleXor(x, 2); }
IMGOPS_DEVICE float QuadMax(float x) {
  return x = fmaxf(x, ShuffleXor(x, 1)), fmaxf(x, ShuffleXor(x, 2));
}

template <class T, int kDepth, Pass kPass, bool kMayHaveBias = true>
struct AttentionBody : AttentionBlocks {
  static constexpr int kMostThreads = kWarps * kWarpThreads, kLeastBlocks = 1;
  static constexpr bool kOwnsKeys = kPass >= kKeysAndValues;
  static constexpr bool kHasSlopes = kPass != kForward && kPass != kValues;
  using Group = Pixels<T, kDepth>;
  using Links = typename Group::Links;

  // The pixels of one residue of the dilation, and the warp's place among them.
  struct Place {
    int head, slot, first_token, row_tokens, column_tokens, top, left;
    Sliding<int> y, x;

    IMGOPS_DEVICE int Token(int row, int column) const {
      return first_token + row * row_tokens + column * column_tokens;
    }
  };

  IMGOPS_DEVICE void operator()() const {
    const Place at = Locate();
    if (has_bias()) StageBias(at.head);
    if (at.left < at.x.members && at.top < at.y.members) Attend(at);
    if (kPass == kQueries && has_bias()) WriteBiasSums(at);
  }

  IMGOPS_DEVICE bool has_bias() const { return kMayHaveBias && bias; }

  IMGOPS_DEVICE Place Locate() const {
    int block = Block();
    const int head = Split(head_count, &block), slot = block, warp = Thread() / kWarpThreads;
    const int warps_across = kSide >> wide_bits;
    const int left = Split(across, &block) * kSide + ((warp & (warps_across - 1)) << wide_bits);
    const int top = Split(down, &block) * kSide + (warp >> (3 - wide_bits)) * (16 >> wide_bits);
    const int column = Split(residues_x, &block), row = Split(residues_y, &block);
    const int height = y.size, width = x.size;
    return {head,
            slot,
            ((block * height + row) * width + column) * head_count + head,
            residues_y * width * head_count,
            residues_x * head_count,
            top,
            left,
            y.Of(residues_y.Quotient(height - 1 - row) + 1),
            x.Of(residues_x.Quotient(width - 1 - column) + 1)};
  }

  IMGOPS_DEVICE static Interval<int> Linked(const Sliding<int>& axis, int own) {
    own = Min(own, axis.members - 1);
    return kOwnsKeys ? axis.WindowsOver(own) : axis.Window(own);
  }

  IMGOPS_DEVICE void Attend(const Place& at) const {
    const int lane = Thread() % kWarpThreads, wide = 1 << wide_bits, high = 16 >> wide_bits;
    // Pixels beyond the edge repeat the last one, and are not written.
    const int column = at.left + (lane / 4 & (wide - 1)), row = at.top + (lane / 4 >> wide_bits);
    const bool real[2] = {column < at.x.members && row < at.y.members,
                          column < at.x.members && row + high / 2 < at.y.members};
    const int own_x = Min(column, at.x.members - 1);
    const int own_y[2] = {Min(row, at.y.members - 1), Min(row + high / 2, at.y.members - 1)};
    const int own[2] = {at.Token(own_y[0], own_x), at.Token(own_y[1], own_x)};
    const Interval<int> beside = Linked(at.x, own_x),
                        above[2] = {Linked(at.y, own_y[0]), Linked(at.y, own_y[1])};
    const int first_column = Linked(at.x, at.left).first,
              last_column = Linked(at.x, at.left + wide - 1).last;
    const int first_row = Linked(at.y, at.top).first,
              last_row = Linked(at.y, at.top + high - 1).last;

    const Group first = Group::Read(kOwnsKeys ? key : query, own);
    const Group second = kHasSlopes ? Group::Read(kOwnsKeys ? value : dy, own) : Group{};
    // Forward, the highest score so far and the sum of the shares; later, the log sum and the
    // delta.
    float peak[2] = {kNothing, kNothing}, total[2] = {};
    typename Group::Sums sums = {}, value_sums = {};
    if constexpr (kPass == kQueries) {
      const Group forward = Group::Read(result, own);
      IMGOPS_UNROLL
      for (int i = 0; i < 2; ++i) {
        total[i] = QuadSum(forward.Dot(second, i)), peak[i] = Load(log_sums + own[i]);
        if (real[i] && lane % 4 == 0) deltas[own[i]] = total[i];
      }
    }

    for (int start = first_column; start <= last_column; start += 16) {
      const int loaded[2] = {Min(start + lane / 4, last_column),
                             Min(start + 8 + lane / 4, last_column)};
      const int first_other = start + lane % 4 * 2;
      IMGOPS_NO_UNROLL
      for (int r = first_row; r <= last_row; ++r) {
        const int tokens[2] = {at.Token(r, loaded[0]), at.Token(r, loaded[1])};
        const Group near = Group::Read(kOwnsKeys ? query : key, tokens);
        const Group far = Group::Read(kOwnsKeys ? dy : value, tokens);
        Links scores = {}, slopes = {}, shifts = {};
        first.AddDots(near, scores);
        if (kHasSlopes) second.AddDots(far, slopes);
        if (has_bias()) ReadBias(r - own_y[0], r - own_y[1], first_other - own_x, shifts);
        IMGOPS_UNROLL
        for (int n = 0; n < 8; ++n) {
          const int i = n / 2 % 2, other = first_other + n / 4 * 8 + n % 2;
          const bool linked = beside.Holds(other) && above[i].Holds(r);
          float &score = scores[n / 4][n % 4], &slope = slopes[n / 4][n % 4];
          score = linked ? fmaf(score, scale * kLog2E, shifts[n / 4][n % 4]) : -INFINITY;
          if (kPass == kForward) continue;
          const int asker = at.Token(r, Min(other, last_column));
          score = Exp2(score - (kOwnsKeys ? Load(log_sums + asker) : peak[i]));
          if (kHasSlopes) slope = score * (slope - (kOwnsKeys ? Load(deltas + asker) : total[i]));
        }
        if constexpr (kPass == kForward) Renormalise(scores, peak, total, sums);
        if (kHasSlopes) near.AddWeighted(slopes, sums);
        if (kPass != kQueries && kPass != kKeys)
          far.AddWeighted(scores, kPass == kForward ? sums : value_sums);
        if (kPass == kQueries && has_bias())
          AddToBiasSums(slopes, real, r - at.top, start - at.left);
      }
    }

    IMGOPS_UNROLL
    for (int i = 0; i < 2; ++i) {
      if (kPass == kForward) total[i] = QuadSum(total[i]);
      if (!real[i]) continue;
      if (kPass == kForward) Group::Write(result, own[i], i, 1 / total[i], sums);
      if (kPass == kForward && lane % 4 == 0) log_sums[own[i]] = peak[i] + log2f(total[i]);
      if (kHasSlopes) Group::Write(kOwnsKeys ? dkey : dquery, own[i], i, scale, sums);
      if (kOwnsKeys && kPass != kKeys) Group::Write(dvalue, own[i], i, 1, value_sums);
    }
  }

  // Turns scores into shares of the highest so far, and scales down what was summed before.
  IMGOPS_DEVICE static void Renormalise(Links& scores, float (&peak)[2], float (&total)[2],
                                        typename Group::Sums& sums) {
    IMGOPS_UNROLL
    for (int i = 0; i < 2; ++i) {
      const auto own = [&](int n) -> float& { return scores[n / 2][2 * i + n % 2]; };
      const float higher =
          fmaxf(peak[i], QuadMax(fmaxf(fmaxf(own(0), own(1)), fmaxf(own(2), own(3)))));
      const float fade = Exp2(peak[i] - higher);
      peak[i] = higher, total[i] *= fade;
      IMGOPS_UNROLL
      for (int n = 0; n < 4; ++n) total[i] += own(n) = Exp2(own(n) - higher);
      IMGOPS_UNROLL
      for (int n = 0; n < kDepth / 4; ++n) sums[n / 2][2 * i + n % 2] *= fade;
    }
  }

  IMGOPS_DEVICE float* table() const { return static_cast<float*>(SharedMemory()); }
  IMGOPS_DEVICE float* bias_sums(int warp) const {
    return table() + table_floats() + warp * warp_floats();
  }

  // The table goes by the way from the own pixel to the other, so it is mirrored for keys.
  IMGOPS_DEVICE void StageBias(int head) const {
    IMGOPS_NO_UNROLL
    for (int n = Thread(); n < entries(); n += kMostThreads) {
      int row = kOwnsKeys ? entries() - 1 - n : n;
      const int column = Split(bias_width, &row);
      table()[(row + kAbove) * table_pitch() + column + kBefore] =
          Load(bias + head * entries() + n) * kLog2E;
      for (int warp = 0; warp < kWarps && kPass == kQueries; ++warp) bias_sums(warp)[n] = 0;
    }
    Sync();
  }

  IMGOPS_DEVICE void ReadBias(int down_first, int down_second, int along, Links& shifts) const {
    const float* const middle =
        table() + (int(y.taps) - 1 + kAbove) * table_pitch() + int(x.taps) - 1 + kBefore;
    IMGOPS_UNROLL
    for (int n = 0; n < 8; ++n) {
      shifts[n / 4][n % 4] = middle[(n / 2 % 2 ? down_second : down_first) * table_pitch() + along +
                                    n / 4 * 8 + n % 2];
    }
  }

  // The links of one offset lie on a diagonal of the tile, and each lane adds up one of those.
  IMGOPS_DEVICE void AddToBiasSums(const Links& slopes, const bool (&real)[2], int below,
                                   int along) const {
    const int lane = Thread() % kWarpThreads, wide = 1 << wide_bits;
    float *const sums = bias_sums(Thread() / kWarpThreads), *const tile = sums + entries();
    IMGOPS_UNROLL
    for (int n = 0; n < 8; ++n) {
      const int i = n / 2 % 2;
      tile[(lane / 4 + 8 * i) * kTilePitch + n / 4 * 8 + lane % 4 * 2 + n % 2] =
          real[i] ? slopes[n / 4][n % 4] : 0;
    }
    SyncWarp();
    const int diagonal = lane - (wide - 1), column = along + diagonal + int(x.taps) - 1;
    float sum = 0;
    IMGOPS_UNROLL
    for (int pixel = 0; pixel < 16; ++pixel) {
      const unsigned other = diagonal + (pixel & (wide - 1));
      if (other < 16) sum += tile[pixel * kTilePitch + other];
      if (pixel % 4 < 3 || (pixel + 1) & (wide - 1)) continue;
      const unsigned row = below - (pixel >> wide_bits) + int(y.taps) - 1;
      if (row < y.offsets() && unsigned(column) < unsigned(bias_width))
        sums[row * bias_width + column] += sum;
      sum = 0;
    }
    SyncWarp();
  }

  IMGOPS_DEVICE void WriteBiasSums(const Place& at) const {
    Sync();
    IMGOPS_NO_UNROLL
    for (int n = Thread(); n < entries(); n += kMostThreads) {
      float sum = 0;
      for (int warp = 0; warp < kWarps; ++warp) sum += bias_sums(warp)[n];
      partial[(at.slot * heads + at.head) * entries() + n] = sum;
    }
  }
};

template <class T, int kDepth>
void Launch(void* stream, const AttentionBlocks& blocks) {
  const auto launch = [&](const auto& body, bool sums_bias) {
    LaunchBlocks(stream, blocks.slots() * blocks.heads, body.kMostThreads,
                 blocks.shared_bytes(sums_bias), body);
  };
  // Only the forward pass gains by knowing that there is no bias: a quarter of its time.
  if (!blocks.is_gradient() && !blocks.bias)
    return launch(AttentionBody<T, kDepth, kForward, false>{blocks}, false);
  if (!blocks.is_gradient()) return launch(AttentionBody<T, kDepth, kForward>{blocks}, false);
  launch(AttentionBody<T, kDepth, kQueries>{blocks}, true);
  if constexpr (kDepth < kMostDepth) {
    launch(AttentionBody<T, kDepth, kKeysAndValues>{blocks}, false);
  } else {
    launch(AttentionBody<T, kDepth, kKeys>{blocks}, false);
    launch(AttentionBody<T, kDepth, kValues>{blocks}, false);
  }
}

template <class T>
void LaunchForDepth(void* stream, const AttentionBlocks& blocks) {
  (blocks.depth == 32   ? Launch<T, 32>
   : blocks.depth == 64 ? Launch<T, 64>
                        : Launch<T, kMostDepth>)(stream, blocks);
}

}  // namespace

void AttendOnTensorCores(void* stream, const AttentionBlocks& blocks) {
  (blocks.scalar == Scalar::kHalf ? LaunchForDepth<Half> : LaunchForDepth<BFloat16>)(stream,
                                                                                     blocks);
}
#else
void AttendOnTensorCores(void*, const AttentionBlocks&) {}
#endif

}  // namespace imgops::cuda
