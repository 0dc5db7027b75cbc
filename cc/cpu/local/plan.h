// How a local kernel goes through its output: strip by strip, and in each strip row by row.
//
// A pixel of the output is linked to some rows and some columns of the other side, and its terms
// are all pairs of the two.
#pragma once

#include <vector>

#include "cc/core/local.h"
#include "cc/cpu/estimate.h"
#include "cc/cpu/span.h"

namespace imgops::cpu {

// `count` columns of the output, a period apart, whose links are the first one's, shifted.
struct ColumnRun {
  int64_t first, count;
  Span links;  // in Strip::links
};

struct Strip {
  Span columns, linked_columns;
  std::vector<ColumnRun> runs;
  std::vector<Link<int64_t>> links;
};

class LocalPlan {
 public:
  LocalPlan(const LocalCall& call, int vector_bytes, Method allowed);

  // Whether vectors run along the pixels of planes, or else along the channels of a group.
  const bool along_pixels;
  // Along pixels, the image is seen with each column so many times over, in place of upsampling.
  const int64_t repeats;
  const Work work;
  const LocalCall call;
  const bool spreads;
  // From one column of a run to the next: in the output, and on the other side.
  const int64_t period, linked_step;

  int64_t strips() const { return CeilDiv(call.map.side(call.written, 2), strip_columns_); }
  // Of all images.
  int64_t rows() const;
  // The most positions from the first link of a pixel to its last, along an axis.
  int64_t Reach(int d) const;

  void PlanStrip(int64_t number, Strip* strip) const;
  // Appends the links of a position of the output.
  void ListLinks(int d, int64_t position, std::vector<Link<int64_t>>* links) const;

 private:
  int64_t MostLinks(int d) const;
  std::pair<int64_t, int64_t> Zone(int64_t column) const;

  const LocalAxis<int64_t> axes_[kLocalAxes];
  int64_t strip_columns_;
};

}  // namespace imgops::cpu
