// What each instruction set compiles for Gather, Sum and Blend. All give the same bits.
#pragma once

#include "cc/core/map_kernels.h"
#include "cc/cpu/isa.h"
#include "cc/cpu/map/reader_counts.h"
#include "cc/cpu/map/row_plan.h"
#include "cc/cpu/map/sweep.h"
#include "cc/cpu/parallel.h"

namespace imgops::cpu {

struct RowBatch {
  const Transfer& transfer;
  const RowPlan& plan;
  const StepList& rows;
  Span own;  // among those rows of one plane after another
  const char* source;
  char* target;
  bool streams;  // whether to write past the caches where it can
  Blending blending;
  int64_t source_plane_bytes = transfer.source_bytes(),
          target_plane_bytes = transfer.target_bytes();
};

struct MapLoops {
  int vector_bytes;
  bool has_shuffle;

  void (*move_rows)(const RowBatch&, const char* fill_pattern);
  void (*sum_rows)(const RowBatch&);
  // `back` moves from the result to the image. With a null source, the lines are filled.
  void (*move_lines)(const Lines&, int word_bytes, bool back, const char* source,
                     const char* fill_pattern, char* target);
  // `counts` is for a mean without weights.
  void (*sum_sweep)(const Sweep&, WorkQueue& bands, Scalar, const void* result, Blending,
                    const std::optional<ReaderCounts>& counts, void* image);
  void (*divide)(const ReaderCounts&, Span values, Scalar, const void* image, void* quotients);
};

IMGOPS_DECLARE_LOOPS(MapLoops, Isa::kAvx512)

}  // namespace imgops::cpu
