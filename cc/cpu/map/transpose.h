// Executes a Transpose.
#pragma once

#include "cc/cpu/map/rows.h"
#include "cc/cpu/simd/lanes.h"

IMGOPS_ISA_BEGIN

template <class Value, int kSide = Min<int>(kMaxTransposed, kVectorBytes / sizeof(Value))>
IMGOPS_OUTLINE void TransposeRowOf(const Transpose shape, const char* from, char* to) {
  if constexpr (kSide > kMinTransposed) {
    if (Min(shape.rows, shape.columns) < kSide)
      return TransposeRowOf<Value, kSide / 2>(shape, from, to);
  }
  using Line = Vector<Value, kSide * sizeof(Value)>;
  for (int64_t r = 0; r < shape.rows; r += kSide) {
    for (int64_t c = 0; c < shape.columns; c += kSide) {
      // A last square overlaps the one before.
      const int64_t row = Min(r, shape.rows - kSide), column = Min(c, shape.columns - kSide);
      const char* const source = from + row * shape.source_pitch + column * sizeof(Value);
      char* const target = to + column * shape.target_pitch + row * sizeof(Value);
      Line lines[kSide];
      IMGOPS_UNROLL_ALL
      for (int i = 0; i < kSide; ++i) lines[i] = Load<Line>(source + i * shape.source_pitch);
      TransposeSquare(lines);
      IMGOPS_UNROLL_ALL
      for (int i = 0; i < kSide; ++i) Store(target + i * shape.target_pitch, lines[i]);
    }
  }
}

IMGOPS_INLINE void PrefetchMatrix(const char* matrix, int64_t rows, int64_t pitch,
                                  int64_t row_bytes, int64_t ahead) {
  for (int64_t row = 0; row < rows; ++row) {
    // The line before is the end of an earlier row's.
    for (int64_t i = row_bytes - 1; i >= 0; i -= kLineBytes)
      Prefetch(matrix + row * pitch + i, ahead);
  }
}

IMGOPS_OUTLINE void TransposeRow(const Transpose& shape, const char* from, char* to,
                                 Lookahead ahead) {
  PrefetchMatrix(from, shape.rows, shape.source_pitch, shape.columns * shape.value_bytes,
                 ahead.source);
  PrefetchMatrix(to, shape.columns, shape.target_pitch, shape.rows * shape.value_bytes,
                 ahead.target);
  if (shape.value_bytes == 1) TransposeRowOf<uint8_t>(shape, from, to);
  if (shape.value_bytes == 2) TransposeRowOf<uint16_t>(shape, from, to);
  if (shape.value_bytes == 4) TransposeRowOf<uint32_t>(shape, from, to);
}

IMGOPS_ISA_END
