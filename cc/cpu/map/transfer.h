// One call of Gather, Sum or Blend, without its addresses.
#pragma once

#include <numeric>

#include "cc/core/index_map.h"
#include "cc/core/scalar.h"

namespace imgops::cpu {

enum class Direction {
  kGather,  // from the image to the result
  kSum,     // back again
  kMean,    // a sum that each pixel's number of readers divides
  kBlend,   // a sum with a weight for each tap
};

struct Transfer {
  IndexMap map;
  Element element;
  Direction direction;
  int vector_bytes;  // of the instruction set
  bool has_shuffle;

  bool gathers() const { return direction == Direction::kGather; }
  // The most values that meet in one of the target's.
  double terms() const {
    double terms = 1;
    for (const Axis& axis : map.axes) {
      // A sweep moves values back only through windows.
      terms *= gathers() ? 1 : Max<int64_t>(axis.max_readers, 1 + (axis.rule != AxisRule::kWindow));
    }
    return terms;
  }
  // A sum in which no pixel has two readers only moves values, as a gather does.
  bool adds() const { return terms() > 1 || direction == Direction::kBlend; }

  int64_t pixel_bytes() const { return map.channels * element.bytes(); }
  // Of a plane.
  int64_t source_bytes() const {
    return pixel_bytes() * (gathers() ? map.image_pixels() : map.out_pixels());
  }
  int64_t target_bytes() const {
    return pixel_bytes() * (gathers() ? map.out_pixels() : map.image_pixels());
  }
  int64_t traffic() const { return map.planes * (source_bytes() + target_bytes()); }
  // A sweep adds scalars, or else moves the widest words that divide a pixel.
  int value_bytes() const {
    return adds() ? element.scalar_bytes() : std::gcd<int64_t>(pixel_bytes(), 16);
  }
  // Of a lane in memory and in a vector. Half precision widens on loading, to be summed.
  int lane_bytes() const { return adds() ? element.scalar_bytes() : element.bytes(); }
  int register_bytes() const { return Max(lane_bytes(), adds() && element.is_float() ? 4 : 1); }
  int lanes() const { return vector_bytes / register_bytes(); }
};

}  // namespace imgops::cpu
