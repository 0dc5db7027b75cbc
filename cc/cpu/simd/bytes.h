// Copies and fills of any length, over the primitives that each instruction set defines:
//
//   Shuffle(kept, from, permutation)   from[permutation[i]], or kept[i] for kKeepByte
//   LoadPart, StorePart, CopyPart      less than a vector, touching no byte beyond it, nor
//                                      the words that a load skips at its start
//   StoreStreaming                     to an aligned address, past the caches if it can
//   EndStreaming                       lets other threads see those stores
//   WidenHalves, NarrowHalves          float16 to float32 and back
//   WidenWords                         16 bits to 32
//   Fma(a, b, sum)                     rounded once, where the processor can
#pragma once

#include "cc/cpu/simd/target.h"
#include IMGOPS_ISA_PRIMITIVES

IMGOPS_ISA_BEGIN

// How far ahead to prefetch within a long row.
constexpr int64_t kPrefetchBytes = 4096;

// The levels of __builtin_prefetch. The second can await more lines at once, which suits reads
// that are scattered or come in many streams.
constexpr int kToFirstCache = 3, kToSecondCache = 2;

// The address need not be valid.
template <int kLevel = kToFirstCache>
IMGOPS_INLINE void Prefetch(const void* address, int64_t offset) {
  const uintptr_t later = reinterpret_cast<uintptr_t>(address) + offset;
  __builtin_prefetch(reinterpret_cast<const void*>(later), /*write=*/0, kLevel);
}

// Every line of the `bytes` that lie `offset` further on.
IMGOPS_INLINE void PrefetchAll(const void* address, int64_t bytes, int64_t offset) {
  const char* const first = static_cast<const char*>(address);
  for (int64_t i = 0; i < bytes; i += kLineBytes) Prefetch<kToSecondCache>(first + i, offset);
  Prefetch<kToSecondCache>(first + bytes - 1, offset);
}

// Prefetches the source `ahead` bytes further on, and the target `target_ahead`.
template <int kLevel = kToFirstCache>
IMGOPS_INLINE void Copy(char* to, const char* from, int64_t bytes, int64_t ahead = kPrefetchBytes,
                        int64_t target_ahead = kPrefetchBytes) {
  if (bytes < kVectorBytes) return CopyPart(to, from, bytes);
  const int64_t last = bytes - kVectorBytes;
  for (int64_t i = 0; i < last; i += kLineBytes) {
    for (int64_t v = 0; v < kLineBytes && (v == 0 || i + v < last); v += kVectorBytes)
      Store(to + i + v, Load(from + i + v));
    Prefetch<kLevel>(from + i, ahead);
    Prefetch(to + i, target_ahead);
  }
  Store(to + last, Load(from + last));
  Prefetch(to + bytes - 1, target_ahead);
  Prefetch(to + last, target_ahead);
}

// Calls `visit(copy)` with the best function to copy so many bytes of words, again and again. Short
// ones go as two pieces, which may overlap.
template <int kWordBytes = 1, int kLevel = kToFirstCache, class Visitor>
IMGOPS_INLINE void WithCopy(int64_t bytes, int64_t ahead, int64_t target_ahead,
                            const Visitor& visit) {
  constexpr int kLong = Min<int>(kLineBytes, 2 * kVectorBytes);
  WithPowerOfTwo<kLong, kWordBytes>(bytes, [&](auto piece) IMGOPS_INLINED {
    visit([=](const void* source, void* target) IMGOPS_INLINED {
      char* const to = static_cast<char*>(target);
      const char* const from = static_cast<const char*>(source);
      if (ahead) Prefetch<kLevel>(from + bytes - 1, ahead);
      if (piece >= 32) Prefetch<kLevel>(from + Max<int64_t>(bytes - kLineBytes, 0), ahead);
      if (piece == kLong) return Copy<kLevel>(to, from, bytes, ahead, target_ahead);
      memcpy(to, from, piece);
      if (piece > kWordBytes) memcpy(to + bytes - piece, from + bytes - piece, piece);
      if (piece >= 16) Prefetch(to + bytes - 1, target_ahead);
    });
  });
}

// A copy that spares the memory reading each line that is to be overwritten.
IMGOPS_INLINE void Stream(char* to, const char* from, int64_t bytes) {
  const int64_t head = Min<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLineBytes, bytes);
  const int64_t tail = bytes - (bytes - head) % kLineBytes;
  if (head > 0) Copy(to, from, head);
  for (int64_t i = head; i < tail; i += kVectorBytes) StoreStreaming(to + i, Load(from + i));
  if (tail < bytes) Copy(to + tail, from + tail, bytes - tail);
}

IMGOPS_INLINE void Fill(char* to, Bytes pattern, int64_t bytes) {
  if (bytes < kVectorBytes) return StorePart(to, pattern, bytes);
  const int64_t last = bytes - kVectorBytes;
  for (int64_t i = 0; i < last; i += kVectorBytes) Store(to + i, pattern);
  Store(to + last, pattern);
}

template <class V = Bytes>
IMGOPS_INLINE V LoadUpTo(const char* address, int64_t bytes) {
  return bytes == sizeof(V) ? Load<V>(address) : LoadPart<V>(address, bytes);
}

template <class V>
IMGOPS_INLINE void StoreUpTo(char* address, V value, int64_t bytes) {
  bytes == sizeof(V) ? Store(address, value) : StorePart(address, value, bytes);
}

IMGOPS_ISA_END
