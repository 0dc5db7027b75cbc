// Vectors of accumulators.
#pragma once

#include <iterator>

#include "cc/cpu/simd/bytes.h"

IMGOPS_ISA_BEGIN

// Moves between values in memory and a vector of their accumulators.
template <class T>
struct Wide {
  using Type = Vector<Accumulator<T>>;
  using Stored = std::conditional_t<sizeof(T) < sizeof(Accumulator<T>), Halves, Bytes>;
  static constexpr int kBytes = sizeof(Stored);
  static constexpr int kLanes = kBytes / sizeof(T);

  IMGOPS_INLINE static Type Read(const char* address, int bytes = kBytes) {
    return Widened(LoadUpTo<Stored>(address, bytes));
  }

  IMGOPS_INLINE static void Write(char* address, Type sums, int bytes = kBytes) {
    StoreUpTo(address, Narrowed(sums), bytes);
  }

  IMGOPS_INLINE static Type Widened(Stored stored) {
    if constexpr (std::is_same_v<T, Half>) return WidenHalves(stored);
    if constexpr (std::is_same_v<T, BFloat16>) return (Type)(WidenWords(stored) << 16);
    if constexpr (kBytes == kVectorBytes) return (Type)stored;
  }

  IMGOPS_INLINE static Stored Narrowed(Type sums) {
    if constexpr (std::is_same_v<T, Half>) return NarrowHalves(sums);
    if constexpr (kBytes == kVectorBytes) return (Bytes)sums;
    if constexpr (std::is_same_v<T, BFloat16>) {
      // A NaN here has no low bits, so rounding leaves it a NaN.
      const auto bits = (Vector<uint32_t>)sums;
      return __builtin_convertvector((bits + 0x7fff + (bits >> 16 & 1)) >> 16, Halves);
    }
  }
};

// Calls `visit(i, count)` for each vector's worth of `total` values.
template <class T, class Visitor>
IMGOPS_INLINE void ForEachVector(int64_t total, Visitor&& visit) {
  int64_t i = 0;
  for (; i + Wide<T>::kLanes <= total; i += Wide<T>::kLanes) visit(i, Wide<T>::kLanes);
  if (i < total) visit(i, total - i);
}

template <class T>
IMGOPS_INLINE auto ReadValues(const T* from, int count) {
  return Wide<T>::Read(reinterpret_cast<const char*>(from), count * sizeof(T));
}

template <class T>
IMGOPS_INLINE void WriteValues(T* to, typename Wide<T>::Type values, int count) {
  Wide<T>::Write(reinterpret_cast<char*>(to), values, count * sizeof(T));
}

// A power of two of values: one as a scalar, and else in the first lanes of the narrowest vector.
// Unlike a masked load, it need not wait for a store.
template <int kCount, class T>
IMGOPS_INLINE auto ReadFew(const T* from) {
  using Few = Vector<Accumulator<T>, Max<int>(kCount * sizeof(Accumulator<T>), 16)>;
  constexpr int kBytes = kCount * sizeof(T), kWidens = !std::is_same_v<T, Accumulator<T>>;
  using Word = WordOf<char[Min(kBytes, 8)]>;
  if constexpr (kCount == 1 && !std::is_same_v<T, Half>) {
    return Widen(*from);
  } else if constexpr (!kWidens) {
    return kBytes >= 16 ? Load<Few>(from) : (Few)Vector<Word, sizeof(Few)>{Load<Word>(from)};
  } else {
    Vector<Word, sizeof(Halves)> words = {Load<Word>(from)};
    if constexpr (kBytes == 16) words[1] = Load<Word>(from + 4);
    const Floats all = Wide<T>::Widened(kBytes < 32 ? (Halves)words : Load<Halves>(from));
    return Load<std::conditional_t<kCount == 1, float, Few>>(&all);
  }
}

template <int kCount, class T>
IMGOPS_INLINE void WriteFew(T* to, decltype(ReadFew<kCount>(to)) values) {
  typename Wide<T>::Type all = {};
  if constexpr (std::is_same_v<T, Accumulator<T>>)
    return void(memcpy(to, &values, kCount * sizeof(T)));
  Store(&all, values);
  const auto narrow = Wide<T>::Narrowed(all);
  memcpy(to, &narrow, kCount * sizeof(T));
}

// Adds `term(i)` to the kPiece sums from i on, for pieces that cover `count` of them: the largest
// power of two that fits. The last may overlap, so it is read first.
template <int kPiece, class Real, class Term>
IMGOPS_INLINE void AddPieces(Real* sums, int64_t count, const Term& term) {
  const int64_t last = kPiece > 1 ? count - kPiece : 0;
  const auto end = ReadFew<kPiece>(sums + last) + term(last);
  for (int64_t i = 0; i < last; i += kPiece) {
    WriteFew<kPiece>(sums + i, ReadFew<kPiece>(sums + i) + term(i));
    if (kPiece < Wide<Real>::kLanes) break;
  }
  WriteFew<kPiece>(sums + last, end);
}

template <int kPiece, class T>
IMGOPS_INLINE void AddPieces(Accumulator<T>* sums, const T* values, int64_t count) {
  AddPieces<kPiece>(sums, count,
                    [=](int64_t i) IMGOPS_INLINED { return ReadFew<kPiece>(values + i); });
}

template <class T>
IMGOPS_INLINE void AddValues(Accumulator<T>* sums, const T* values, int64_t count) {
  WithPowerOfTwo<Wide<T>::kLanes>(
      count, [&](auto piece) IMGOPS_INLINED { AddPieces<piece>(sums, values, count); });
}

template <class T>
IMGOPS_INLINE void WidenValues(Accumulator<T>* to, const T* values, int64_t total) {
  ForEachVector<T>(total, [&](int64_t i, int count) IMGOPS_INLINED {
    WriteValues(to + i, ReadValues(values + i, count), count);
  });
}

template <class T>
IMGOPS_INLINE void NarrowValues(T* to, const Accumulator<T>* sums, int64_t total) {
  ForEachVector<T>(total, [&](int64_t i, int count) IMGOPS_INLINED {
    WriteValues(to + i, ReadValues(sums + i, count), count);
  });
}

// Sums go into so many vectors, so that their order is the same at any vector width.
constexpr int kSumVectors = 64 / kVectorBytes;

template <class V, class Sum>
IMGOPS_INLINE void AddLanes(const V (&vectors)[kSumVectors], Sum (&sums)[4]) {
  Sum lanes[64 / sizeof(Sum)];
  memcpy(lanes, vectors, sizeof lanes);
  for (size_t lane = 0; lane < std::size(lanes); lane += 4) {
    for (int k = 0; k < 4; ++k) sums[k] += lanes[lane + k];
  }
}

template <class T>
IMGOPS_INLINE Accumulator<T> Total(const T* values, int64_t step, int64_t count) {
  constexpr int kLanes = Wide<T>::kLanes;
  Accumulator<T> sums[4] = {};
  int64_t i = 0;
  if (step == 1 && count >= kSumVectors * kLanes) {
    typename Wide<T>::Type vectors[kSumVectors] = {};
    for (; i < count; i += kSumVectors * kLanes) {
      for (int v = 0; v < kSumVectors; ++v) {
        const int64_t first = Min<int64_t>(i + v * kLanes, count);
        vectors[v] += ReadValues(values + first, Min<int64_t>(count - first, kLanes));
      }
    }
    AddLanes(vectors, sums);
  }
  for (; i + 4 <= count; i += 4) {
    for (int k = 0; k < 4; ++k) sums[k] += ReadFew<1>(values + (i + k) * step);
  }
  for (; i < count; ++i) sums[0] += ReadFew<1>(values + i * step);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

IMGOPS_ISA_END
