// Cuts an IndexMap into rows, and writes the tables for a part of them.
//
// The axes from `split` on make up a row; every row of every plane follows one RowPlan. The axes
// before it only choose each row's sources. Both tables are bounded: wide rows are cut into
// strips, and many rows into sections.
#pragma once

#include "cc/cpu/map/row_plan.h"
#include "cc/cpu/span.h"

namespace imgops::cpu {

class TableWriter {
 public:
  // About how many entries the tables have, without writing them.
  struct Links {
    double in_row = 1, of_rows = 1;
  };

  explicit TableWriter(const Transfer& transfer);

  const Transfer& transfer() const { return transfer_; }
  // False if a single pixel is too long for a strip, or has too many sources for a table.
  bool feasible() const { return feasible_; }
  Links CountLinks() const;
  int64_t strips() const { return CeilDiv(row_positions_, strip_positions_); }
  double width_in_strips() const { return Max(1.0, 1.0 * row_positions_ / strip_positions_); }
  int64_t rows() const { return rows_; }  // per plane
  int64_t section_rows() const { return section_rows_; }
  // After this many rows, the pattern of their sources repeats.
  int64_t RowPeriod() const;

  void WriteStrip(int64_t strip, StepList* runs) const;
  std::optional<Transpose> AsTranspose() const;
  void WriteSection(int64_t section, StepList* rows) const;

 private:
  // A pixel of a gather's result, and its source or kFill. Along the last axis, that is `x`.
  struct Link {
    int64_t target = 0, source = 0, x = 0;
  };

  int64_t Positions(const Axis& axis) const { return gathers() ? axis.out : axis.in; }
  bool gathers() const { return transfer_.gathers(); }
  // Whether rows go in the order of the result, and not of the image.
  bool follows_result() const;
  int64_t TapsFrom(int d) const;  // along axis d and those after it
  int last() const { return static_cast<int>(axes_.size()) - 1; }

  // The constructor's steps, in order.
  void ChooseRowAxes();
  void ChooseStripsAndSections();

  // Number `index` of the taps and positions along axes [first, end), with those positions of the
  // first that lie in `range`.
  Link Trace(int first, int end, Span range, int64_t index, bool taps_inside) const;
  // Pushes the readers, along axes [d, end), of the image pixel `pixel`.
  void PushReaders(int d, int end, int64_t pixel, int64_t offset, int64_t tap,
                   StepList* list) const;

  Transfer transfer_;
  std::vector<Axis> axes_;
  int64_t pixel_bytes_;
  bool feasible_ = true;
  int split_;
  int64_t row_positions_, strip_positions_, rows_ = 1, section_rows_;
};

}  // namespace imgops::cpu
