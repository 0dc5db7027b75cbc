// The blocks of the fused attention kernel, as far as its launcher needs to know them.
#pragma once

#include "cc/core/attention.h"
#include "cc/cuda/launch.h"

// Earlier compilers lack the instruction that transposes a matrix.
#if !defined(__CUDACC__) || __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1108
#define IMGOPS_TENSOR_CORES
#endif

namespace imgops::cuda {

// A block takes a square of pixels of one head, a dilation apart, and each of its warps 16 of them.
struct AttentionBlocks : AttentionCall {
  static constexpr int kSide = 8, kWarps = 4, kTilePitch = 17;
  // The table of the bias has so much room around it that a pair with no link needs no test.
  static constexpr int kAbove = 3, kBefore = 7, kAfter = 22;

  Divisor<int32_t> head_count, across, down, residues_x, residues_y, bias_width;
  int wide_bits;  // a warp's pixels are 8 wide, or 4 where only that lets 16 columns hold their
                  // links
  float *deltas = nullptr,
        *partial = nullptr;  // for each token; for each block and entry of the bias

  explicit AttentionBlocks(const AttentionCall& call)
      : AttentionCall(call),
        head_count(heads),
        across(CeilDiv(x.size, kSide * x.dilation)),
        down(CeilDiv(y.size, kSide * y.dilation)),
        residues_x(Min(x.dilation, x.size)),
        residues_y(Min(y.dilation, y.size)),
        bias_width(x.offsets()),
        wide_bits(x.taps + 7 <= 16 ? 3 : 2) {}

  int64_t slots() const { return images * across * down * residues_x * residues_y; }
  IMGOPS_INLINE int entries() const { return y.offsets() * x.offsets(); }
  IMGOPS_INLINE int table_pitch() const { return x.offsets() + kBefore + kAfter; }
  IMGOPS_INLINE int table_floats() const { return (y.offsets() + 2 * kAbove) * table_pitch(); }
  // For the gradient by the bias, a warp has its sums and a tile of slopes.
  IMGOPS_INLINE int warp_floats() const { return entries() + 16 * kTilePitch; }
  int64_t shared_bytes(bool sums_bias) const {
    return !bias ? 0
                 : (table_floats() + int64_t{sums_bias} * kWarps * warp_floats()) * sizeof(float);
  }
};

// For a device of compute capability 8.0 or later.
void AttendOnTensorCores(void* stream, const AttentionBlocks& blocks);

}  // namespace imgops::cuda
