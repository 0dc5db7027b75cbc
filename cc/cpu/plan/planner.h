// Cuts an IndexMap into rows, and writes the tables for a part of them.
//
// The axes from `split` on make up a row; every row of every plane follows one RowPlan. The axes
// before it only choose each row's sources. Both tables are bounded: wide rows are cut into
// strips, and many rows into sections.
#pragma once

#include "cc/core/index_map.h"
#include "cc/cpu/plan/row_plan.h"

namespace imgops::cpu {

enum class Direction {
  kGather,  // from the image to the result
  kSum,     // back again
  kBlend,   // back again, noting each source's tap
};

class Planner {
 public:
  Planner(const IndexMap& map, int element_bytes, Direction direction);

  // False if a single pixel has too many sources for a table.
  bool feasible() const { return feasible_; }
  // Whether tables look faster than a Sweep over so many values.
  bool Pays(double values) const;
  bool worth_shuffling() const;
  int64_t strips() const { return CeilDiv(row_positions_, strip_positions_); }
  int64_t rows() const { return rows_; }  // per plane
  int64_t section_rows() const { return section_rows_; }
  // After this many rows, the pattern of their sources repeats.
  int64_t RowPeriod() const;

  void PlanStrip(int64_t strip, StepList* runs) const;
  std::optional<Transpose> AsTranspose() const;
  void PlanSection(int64_t first_row, int64_t end_row, StepList* rows) const;

 private:
  struct Link {
    int64_t target, source, pixels;
  };

  int64_t Positions(const Axis& axis) const { return gathers() ? axis.out : axis.in; }
  bool gathers() const { return direction_ == Direction::kGather; }
  int last() const { return static_cast<int>(axes_.size()) - 1; }

  // The constructor's steps, in order.
  void MakeChannelsAnAxis(int64_t channels);
  void ChooseRowAxes();
  void ChooseStrips();
  void ChooseSections();

  void TraceSources(int d, int64_t begin, int64_t end, int64_t target, int64_t source,
                    std::vector<Link>* links) const;
  void PlanGatherStrip(int64_t begin, int64_t end, StepList* runs) const;
  void PlanGatherSection(int64_t first_row, int64_t end_row, StepList* rows) const;
  // Pushes the readers, along axes [d, end), of the image pixel `pixel`.
  void PushReaders(int d, int end, int64_t pixel, int64_t offset, int64_t tap,
                   StepList* list) const;

  std::vector<Axis> axes_;
  int64_t planes_, pixel_bytes_;
  Direction direction_;
  bool feasible_ = true;
  int split_;
  int64_t row_positions_, strip_positions_, rows_ = 1, section_rows_;
  int64_t tap_weights_[kMaxRank + 1];  // per axis, the flattened kernel's stride
};

}  // namespace imgops::cpu
