// Transposes a matrix of any shape.
#pragma once

#include "cc/cpu/simd/lanes.h"

IMGOPS_ISA_BEGIN

// For rows of a few values that touch, which the compiler turns into permutes.
template <int kFew, bool kFromFew, class T>
IMGOPS_OUTLINE void Interleave(const T* __restrict from, T* __restrict to, int64_t many,
                               int64_t pitch) {
#pragma GCC ivdep
  for (int64_t i = 0; i < many; ++i) {
    for (int k = 0; k < kFew; ++k) {
      const int64_t in_few = i * kFew + k, in_many = k * pitch + i;
      Store(to + (kFromFew ? in_many : in_few),
            Load<WordOf<T>>(from + (kFromFew ? in_few : in_many)));
    }
  }
}

// to[column][row] = from[row][column], in the largest squares that fit. Pitches are in values.
template <class T, int kSide = Min<int>(16, kVectorBytes / sizeof(T))>
IMGOPS_OUTLINE void TransposeValues(const T* from, int64_t from_pitch, int64_t rows,
                                    int64_t columns, T* to, int64_t to_pitch) {
  const bool splits = columns <= 4 && from_pitch == columns, joins = rows <= 4 && to_pitch == rows;
  if (const int64_t few = splits ? columns : rows; (splits || joins) && few > 1) {
    return WithConstant<2, 3, 4>(few, [&](auto count) {
      splits ? Interleave<count, true>(from, to, rows, to_pitch)
             : Interleave<count, false>(from, to, columns, from_pitch);
    });
  }
  if constexpr (kSide > 1) {
    if (Min(rows, columns) < kSide)
      return TransposeValues<T, kSide / 2>(from, from_pitch, rows, columns, to, to_pitch);
  }
  using Line = Vector<WordOf<T>, kSide * sizeof(T)>;
  // It follows the rows that lie furthest apart. A last square overlaps the one before.
  const bool along_from = from_pitch > to_pitch;
  const int64_t outer = along_from ? rows : columns, inner = along_from ? columns : rows;
  for (int64_t i = 0; i < outer; i += kSide) {
    for (int64_t j = 0; j < inner; j += kSide) {
      const int64_t row = Min(along_from ? i : j, rows - kSide),
                    column = Min(along_from ? j : i, columns - kSide);
      const T* source = from + row * from_pitch + column;
      T* target = to + column * to_pitch + row;
      Line lines[kSide];
      IMGOPS_UNROLL_ALL
      for (int k = 0; k < kSide; ++k, source = InRegister(source + from_pitch))
        lines[k] = Load<Line>(source);
      TransposeSquare(lines);
      IMGOPS_UNROLL_ALL
      for (int k = 0; k < kSide; ++k, target = InRegister(target + to_pitch))
        Store(target, lines[k]);
    }
  }
}

IMGOPS_ISA_END
