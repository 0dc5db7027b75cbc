// What each instruction set compiles for Gather, Sum and Blend. All give the same bits.
#pragma once

#include "cc/core/map_kernels.h"
#include "cc/cpu/isa.h"
#include "cc/cpu/map/reader_counts.h"
#include "cc/cpu/map/row_plan.h"
#include "cc/cpu/map/sweep.h"

namespace imgops::cpu {

// `count` rows, beginning with number `first_row` of `rows` and going on into the next planes.
struct RowBatch {
  const RowPlan& plan;
  const StepList& rows;
  int64_t first_row, count;
  const char* source;
  char* target;
  int64_t source_plane_bytes, target_plane_bytes;
  bool streams;  // whether to write past the caches where it can
  Blending blending;
};

struct MapLoops {
  int vector_bytes;
  bool has_shuffle;

  void (*stream_bytes)(char* to, const char* from, int64_t bytes);
  void (*move_rows)(const RowBatch&, const char* fill_pattern);
  void (*sum_rows)(const RowBatch&, Scalar);
  void (*blend_rows)(const RowBatch&, Scalar);
  // `back` moves from the result to the image. With a null source, the lines are filled.
  void (*move_lines)(const Lines&, int word_bytes, bool back, const char* source,
                     const char* fill_pattern, char* target);
  // `counts` is for a mean without weights, and else null.
  void (*sum_sweep)(const Sweep&, Span bands, Scalar, const void* result, Blending,
                    const ReaderCounts* counts, void* image);
  void (*divide)(const ReaderCounts&, Span values, Scalar, const void* image, void* quotients);
};

IMGOPS_DECLARE_LOOPS(MapLoops, Isa::kAvx512)

}  // namespace imgops::cpu
