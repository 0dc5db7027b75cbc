// Executes a Transpose.
#pragma once

#include "cc/cpu/loops/rows.h"

IMGOPS_ISA_BEGIN

#ifdef __clang__
#define IMGOPS_PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define IMGOPS_PICK(a, b, ...) __builtin_shuffle(a, b, Line{__VA_ARGS__})
#endif

template <class Value>
IMGOPS_INLINE void TransposeRowOf(const Transpose shape, const char* from, char* to) {
  typedef Value Line __attribute__((vector_size(kTransposeBlock * sizeof(Value))));
  for (int64_t r = 0; r < shape.rows; r += kTransposeBlock) {
    for (int64_t c = 0; c < shape.columns; c += kTransposeBlock) {
      // A last block overlaps the one before.
      const int64_t row = Min(r, shape.rows - kTransposeBlock);
      const int64_t column = Min(c, shape.columns - kTransposeBlock);
      const char* const source = from + row * shape.source_pitch + column * sizeof(Value);
      char* const target = to + column * shape.target_pitch + row * sizeof(Value);
      Line in[4];
      for (int i = 0; i < 4; ++i) memcpy(&in[i], source + i * shape.source_pitch, sizeof(Line));
      const Line low01 = IMGOPS_PICK(in[0], in[1], 0, 4, 1, 5);
      const Line low23 = IMGOPS_PICK(in[2], in[3], 0, 4, 1, 5);
      const Line high01 = IMGOPS_PICK(in[0], in[1], 2, 6, 3, 7);
      const Line high23 = IMGOPS_PICK(in[2], in[3], 2, 6, 3, 7);
      const Line out[4] = {
          IMGOPS_PICK(low01, low23, 0, 1, 4, 5), IMGOPS_PICK(low01, low23, 2, 3, 6, 7),
          IMGOPS_PICK(high01, high23, 0, 1, 4, 5), IMGOPS_PICK(high01, high23, 2, 3, 6, 7)};
      for (int i = 0; i < 4; ++i) memcpy(target + i * shape.target_pitch, &out[i], sizeof(Line));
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
