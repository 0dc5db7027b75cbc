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

// Taps whose columns lie as far apart as those of a run's pixels. Tooth t of pixel i is linked to
// column `linked + (i + t) * linked_step`, so one load of it serves several pixels.
struct Comb {
  int64_t linked, tap, teeth;
  Span inside = {};  // the values of i + t for which that column exists
};

// `count` columns of the output, `step` apart.
struct ColumnRun {
  int64_t first, count, step, linked_step;
  int64_t taps_per_tooth, taps_per_pixel;
  bool adds;   // to what an earlier run has written
  Span combs;  // in Strip::combs
};

struct Strip {
  Span columns, linked_columns;
  std::vector<ColumnRun> runs;
  std::vector<Comb> combs;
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
  const LocalAxis<int64_t> axes[kLocalAxes];
  const int64_t rows;  // of the output, in all images

  int64_t strips() const { return CeilDiv(call.map.side(call.written, 2), strip_columns_); }
  // The most positions from the first link of a pixel to its last, along an axis.
  int64_t Reach(int d) const;

  void PlanStrip(int64_t number, Strip* strip) const;
  // Of a window that begins at `start`.
  Span TapsInside(int d, int64_t start) const;
  // Appends the links of a position of the output.
  void ListLinks(int d, int64_t position, std::vector<Link<int64_t>>* links) const;

 private:
  int64_t MostLinks(int d) const;
  void AddWindows(Span windows, bool moving, Strip* strip) const;
  void AddReaders(Span windows, Strip* strip) const;
  void AddSlidReaders(Span windows, Span columns, Strip* strip) const;

  int64_t strip_columns_;
  bool has_teeth_;  // or else each tap is a comb of its own, and a run takes every window
};

}  // namespace imgops::cpu
