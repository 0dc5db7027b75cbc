// The inner loops, compiled once per instruction set and chosen at run time.
#pragma once

#include <string>
#include <vector>

#include "cc/core/kernels.h"
#include "cc/cpu/plan/bands.h"
#include "cc/cpu/plan/row_plan.h"
#include "cc/cpu/plan/sweep.h"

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
};

struct GlimpseInputs {
  const GlimpseMap& map;
  Scalar scalar;
  const void* image;
  const float* offsets;
  const int64_t* seed;
  const void* glimpses;
};

struct CropInputs {
  const CropMap& map;
  Scalar scalar;
  const void* values;  // the image for Crop, and the crops for a sum
  const int64_t* corners;
  const void* weights;
};

// Items that count the planes of each band.
struct BandRange {
  const CropMap& map;
  const Bands& bands;
  int64_t begin, end;
};

// An element over and over, for the widest vector.
struct FillPattern {
  char bytes[64] = {};

  // `fill` is null for zero.
  FillPattern(const void* fill, Element element) {
    for (size_t i = 0; fill && i < sizeof bytes; i += element.bytes())
      memcpy(bytes + i, fill, element.bytes());
  }
};

struct Isa {
  const char* name;
  int shuffle_bytes;  // 0 without a byte shuffle

  void (*stream_bytes)(char* to, const char* from, int64_t bytes);
  void (*move_rows)(const RowBatch&, const char* fill_pattern);
  void (*sum_rows)(const RowBatch&, Scalar);
  void (*blend_rows)(const RowBatch&, Scalar, Blending);

  void (*move_lines)(const Lines&, int word_bytes, const char* image, const char* fill_pattern,
                     char* result);
  // The range counts the sweep's bands.
  void (*sum_sweep)(const Sweep&, int64_t begin, int64_t end, Scalar, const void* result, Blending,
                    void* image);

  // The ranges count rows of the output across all its planes; for the offsets, glimpses.
  void (*glimpse_rows)(const GlimpseInputs&, int64_t begin, int64_t end, void* glimpses);
  void (*offsets_grad)(const GlimpseInputs&, int64_t begin, int64_t end, float* offsets_grad);
  void (*crop_rows)(const CropInputs&, int64_t begin, int64_t end, const char* fill_pattern,
                    void* crops);

  void (*crop_grad_bands)(const BandRange&, const CropInputs&, void* images);
  void (*add_crops_bands)(const BandRange&, const CropInputs&, void* images);
  void (*divide_bands)(const BandRange&, const CropInputs&, void* images);
  void (*bilinear_grad_bands)(const BandRange&, const GlimpseInputs&, void* images);
};

// Those that this processor runs, best first. All give the same bits.
const std::vector<const Isa*>& SupportedIsas();

// Whether a call with this much traffic is faster for writing past the caches.
bool StreamingPays(int64_t traffic);

// The best one for an empty name. Throws std::invalid_argument for one that is not supported.
const Isa& FindIsa(const std::string& name);

// The one that TF_IMGOPS_ISA names, or else the best.
const Isa& ChosenIsa();

}  // namespace imgops::cpu
