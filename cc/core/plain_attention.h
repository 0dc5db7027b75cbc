// Fused attention a token at a time, on any device.
//
// Python chooses the op only for tensor cores, but a graph or a SavedModel that holds it may be run
// anywhere. So this is short rather than fast, and is what the tests compare the fast kernel with.
#pragma once

#include <cmath>

#include "cc/core/attention.h"

namespace imgops {

// Sums [slots, width] over its slots, in place, so many at a time and always in one order.
struct SumSlotsBody {
  static constexpr int64_t kAtOnce = 32;
  float *partial, *total;
  int64_t slots, width, stride;

  IMGOPS_INLINE void operator()(int64_t item) const {
    const int64_t first = item / width * kAtOnce * stride, place = item % width;
    float sum = 0;
    for (int64_t slot = first; slot < Min(first + kAtOnce * stride, slots); slot += stride) {
      sum += partial[slot * width + place];
    }
    (kAtOnce * stride < slots ? partial[first * width + place] : total[place]) = sum;
  }
};

// `for_each(count, body)` calls the body for each item, in any order.
template <class ForEach>
void SumSlots(const ForEach& for_each, float* partial, int64_t slots, int64_t width, float* total) {
  for (int64_t stride = 1; stride == 1 || stride < slots; stride *= SumSlotsBody::kAtOnce) {
    const int64_t sums = Max<int64_t>(CeilDiv(slots, stride * SumSlotsBody::kAtOnce), 1);
    for_each(sums * width, SumSlotsBody{partial, total, slots, width, stride});
  }
}

struct PlainAttention : AttentionCall {
  enum Pass { kForward, kByQuery, kByKey, kByBias } pass;
  float *deltas, *partial;  // for each token, and for each row of each image and value of the bias

  // In floats.
  static int64_t Scratch(const AttentionCall& call) {
    return call.is_gradient() ? call.tokens() + call.images * call.y.size * call.bias_values() : 0;
  }

  template <class ForEach>
  static void Run(const AttentionCall& call, float* scratch, const ForEach& for_each) {
    const auto run = [&](Pass pass, int64_t items) {
      if (items)
        for_each(items,
                 PlainAttention{call, pass, scratch, scratch ? scratch + call.tokens() : nullptr});
    };
    if (!call.is_gradient()) return run(kForward, call.tokens());
    run(kByQuery, call.tokens()), run(kByKey, call.tokens());
    if (!call.dbias) return;
    const int64_t rows = call.images * call.y.size;
    run(kByBias, rows * call.bias_values());
    SumSlots(for_each, scratch + call.tokens(), rows, call.bias_values(), call.dbias);
  }

  IMGOPS_INLINE void operator()(int64_t item) const {
    pass == kByBias ? SumBias(item) : SumToken(item);
  }

 private:
  IMGOPS_INLINE float At(const void* tensor, int64_t index) const {
    const uint16_t bits = static_cast<const uint16_t*>(tensor)[index];
    return scalar == Scalar::kHalf ? Widen(Half{bits}) : Widen(BFloat16{bits});
  }
  IMGOPS_OUTLINE float Dot(const void* a, int64_t i, const void* b, int64_t j) const {
    float sum = 0;
    IMGOPS_NO_UNROLL
    for (int64_t c = 0; c < depth; ++c) sum += At(a, i * depth + c) * At(b, j * depth + c);
    return sum;
  }
  IMGOPS_OUTLINE void Add(float* sums, float fade, float weight, const void* tensor,
                          int64_t token) const {
    IMGOPS_NO_UNROLL
    for (int64_t c = 0; c < depth; ++c)
      sums[c] = sums[c] * fade + weight * At(tensor, token * depth + c);
  }
  IMGOPS_OUTLINE void Write(void* tensor, int64_t token, const float* sums, float factor) const {
    IMGOPS_NO_UNROLL
    for (int64_t c = 0; c < depth; ++c) {
      const float sum = sums[c] * factor;
      static_cast<uint16_t*>(tensor)[token * depth + c] =
          scalar == Scalar::kHalf ? Narrow<Half>(sum).bits : Narrow<BFloat16>(sum).bits;
    }
  }

  // In steps of the dilation: how far the keys of a query lie from it, or the queries of a key.
  IMGOPS_OUTLINE static Interval<int64_t> Links(const AttentionAxis& axis, int64_t at,
                                                bool of_key) {
    const int64_t number = at / axis.dilation;
    const Sliding<int64_t> all = axis.Of(number + (axis.size - 1 - at) / axis.dilation + 1);
    const auto [first, last] = of_key ? all.WindowsOver(number) : all.Window(number);
    return {first - number, last - number};
  }
  IMGOPS_INLINE int64_t Moved(int64_t token, int64_t down, int64_t across) const {
    return token + (down * y.dilation * x.size + across * x.dilation) * heads;
  }
  // To base 2, for the key that lies so far from a query.
  IMGOPS_INLINE float Score(int64_t token, int64_t head, int64_t down, int64_t across) const {
    const int64_t entry =
        (head * y.offsets() + down + y.taps - 1) * x.offsets() + across + x.taps - 1;
    return (Dot(query, token, key, Moved(token, down, across)) * scale + (bias ? bias[entry] : 0)) *
           kLog2E;
  }
  IMGOPS_INLINE float Slope(int64_t token, int64_t other, float share) const {
    return share * (Dot(dy, token, value, other) - deltas[token]);
  }

  IMGOPS_INLINE void SumToken(int64_t token) const {
    const int64_t head = token % heads, pixel = token / heads;
    const auto rows = Links(y, pixel / x.size % y.size, pass == kByKey);
    const auto columns = Links(x, pixel % x.size, pass == kByKey);
    float sums[kMostDepth] = {}, value_sums[kMostDepth] = {}, peak = -1e30f, total = 0;
    if (pass == kByQuery) deltas[token] = Dot(result, token, dy, token);
    for (int64_t down = rows.first; down <= rows.last; ++down) {
      for (int64_t across = columns.first; across <= columns.last; ++across) {
        const int64_t other = Moved(token, down, across), sign = pass == kByKey ? -1 : 1;
        const int64_t asker = pass == kByKey ? other : token, asked = token + other - asker;
        const float score = Score(asker, head, sign * down, sign * across);
        if (pass == kForward) {
          const float higher = fmaxf(peak, score), fade = exp2f(peak - higher),
                      share = exp2f(score - higher);
          Add(sums, fade, share, value, other);
          peak = higher, total = total * fade + share;
          continue;
        }
        const float share = exp2f(score - log_sums[asker]);
        Add(sums, 1, Slope(asker, asked, share), pass == kByKey ? query : key, other);
        if (pass == kByKey) Add(value_sums, 1, share, dy, other);
      }
    }
    if (pass == kForward) log_sums[token] = peak + log2f(total);
    Write(pass == kForward ? result
          : pass == kByKey ? dkey
                           : dquery,
          token, sums, pass == kForward ? 1 / total : scale);
    if (pass == kByKey) Write(dvalue, token, value_sums, 1);
  }

  IMGOPS_INLINE void SumBias(int64_t item) const {
    int64_t row = item;
    const int64_t across = Split<int64_t>(x.offsets(), &row) - (x.taps - 1);
    const int64_t down = Split<int64_t>(y.offsets(), &row) - (y.taps - 1),
                  head = Split<int64_t>(heads, &row);
    const bool linked = Links(y, row % y.size, false).Holds(down);
    float sum = 0;
    for (int64_t column = 0; linked && column < x.size; ++column) {
      if (!Links(x, column, false).Holds(across)) continue;
      const int64_t token = (row * x.size + column) * heads + head;
      sum += Slope(token, Moved(token, down, across),
                   exp2f(Score(token, head, down, across) - log_sums[token]));
    }
    partial[item] = sum;
  }
};

}  // namespace imgops
