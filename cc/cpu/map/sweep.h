// Walks an IndexMap without tables, for calls that have too few rows to pay for them.
//
// The result is a box with a side for each axis's taps and one for its positions. The box is halved
// until a piece fits the cache, and each piece is handed over as lines along its best side.
#pragma once

#include <functional>
#include <vector>

#include "cc/core/index_map.h"
#include "cc/cpu/span.h"

namespace imgops::cpu {

// Offsets, in values, into the image, the result and the flattened kernel.
struct Offsets {
  int64_t image, result, tap;

  Offsets operator+(const Offsets& o) const {
    return {image + o.image, result + o.result, tap + o.tap};
  }
  Offsets operator*(int64_t n) const { return {image * n, result * n, tap * n}; }
};

// Parallel lines: from each start, `rows` of them. Value i of row r lies at
// start + shift + r * row_step + i * step.
struct Lines {
  const std::vector<Offsets>& starts;
  Offsets shift, step;
  int64_t count;
  int64_t rows = 1;
  Offsets row_step = {};
  // If not null, places[i] stands for i in the image.
  const int32_t* places = nullptr;
};

// A box of this many values fits the L1 cache, whichever way its lines run.
constexpr int64_t kBoxValues = 4096;

class Sweep {
 public:
  using Visitor = std::function<void(const Lines&)>;

  // A pixel has `pixel_values` of the values that the caller moves or adds.
  Sweep(const IndexMap& map, int64_t pixel_values);

  // The work of a gather. `outside` gets the lines that have no source.
  int64_t pieces() const { return int64_t{1} << depth_; }
  void WalkPiece(int64_t piece, const Visitor& inside, const Visitor& outside) const;

  // The work of a sum: stretches of the image. The order of the lines depends on the map alone.
  int64_t bands() const { return outer_slices_ * bands_per_slice_; }
  Span Band(int64_t band) const;
  void WalkBand(int64_t band, const Visitor& inside) const;

 private:
  std::vector<Axis> axes_;  // with the planes and the channels
  int depth_ = 0;
  size_t band_axis_ = 0;
  int64_t thickness_ = 1, bands_per_slice_ = 0, outer_slices_ = 1;
};

}  // namespace imgops::cpu
