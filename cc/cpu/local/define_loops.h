// One thread's way through the rows of a LocalPlan.
#pragma once

#include <algorithm>

#include "cc/cpu/local/loops.h"
#include "cc/cpu/local/products.h"
#include "cc/cpu/local/rows.h"

IMGOPS_ISA_BEGIN

template <class Real>
class LocalWorker {
 public:
  explicit LocalWorker(const LocalPlan& plan)
      : plan_(plan),
        call_(plan.call),
        map_(call_.map),
        correlates_(call_.written == LocalTensor::kWeights),
        output_(call_, call_.written, call_.output, 1, 1),
        linked_(call_, plan.spreads ? LocalTensor::kValues : LocalTensor::kImage,
                plan.spreads ? call_.values : call_.image, plan.Reach(0), plan.Reach(1)),
        weights_(call_, correlates_ ? LocalTensor::kValues : LocalTensor::kWeights,
                 correlates_ ? call_.values : call_.weights, plan.spreads ? plan.Reach(0) : 1,
                 plan.spreads ? plan.Reach(1) : 1) {}

  void Run(WorkQueue& queue) {
    const int64_t depth = map_.side(call_.written, 0), height = map_.side(call_.written, 1);
    int64_t strip = -1;
    queue.ForEach([&](int64_t item) {
        const int64_t own = item / plan_.rows(), row = item % plan_.rows();
        if (std::exchange(strip, own) != own) BeginStrip(own);
        const RowNumber number{row / height / depth, row / height % depth, row % height};
        ReadRows(number);
        output_.Write(number, [&](Real* output) {
          FindLaterRows(output);
          for (const ColumnRun& run : strip_.runs) correlates_ ? Dot(run, output) : Sum(run, output);
        });
    });
  }

 private:
  void BeginStrip(int64_t number) {
    plan_.PlanStrip(number, &strip_);
    output_.SetColumns(strip_.columns);
    linked_.SetColumns(strip_.linked_columns);
    weights_.SetColumns(plan_.spreads ? strip_.linked_columns : strip_.columns);
    columns_.clear();
    for (const auto& [position, tap] : strip_.links) {
      const int64_t column = position - strip_.linked_columns.begin;
      columns_.push_back({column * linked_.channels, plan_.spreads * column * weights_.channels + tap});
    }
  }

  void ReadRows(const RowNumber& number) {
    slices_.clear(), lines_.clear(), rows_.clear(), row_taps_.clear();
    if (columns_.empty() || map_.group_channels == 0) return;
    plan_.ListLinks(0, number.z, &slices_);
    plan_.ListLinks(1, number.y, &lines_);
    own_row_ = plan_.spreads ? nullptr : weights_.Read(number);
    for (const Link<int64_t>& z : slices_) {
      for (const Link<int64_t>& y : lines_) {
        const RowNumber linked{number.image, z.position, y.position};
        const int64_t tap = (z.tap * map_.windows[1].taps + y.tap) * map_.windows[2].taps;
        const Real* const weights = plan_.spreads ? weights_.Read(linked) : own_row_;
        rows_.push_back({linked_.Read(linked), correlates_ ? nullptr : weights + tap});
        row_taps_.push_back(tap);
      }
    }
  }

  void FindLaterRows(const Real* output) {
    later_ = {};
    if (rows_.empty()) return;
    const auto& furthest = plan_.spreads && !map_.inside ? rows_[map_.upsample[1] - 1] : rows_.back();
    const int64_t step = plan_.spreads ? map_.upsample[1] : map_.windows[1].stride, groups = map_.groups;
    std::tie(later_.output, later_.sizes.output) = output_.Later(output, 1, groups);
    std::tie(later_.linked, later_.sizes.linked) = linked_.Later(furthest.linked, step, groups);
    std::tie(later_.weights, later_.sizes.weights) =
        weights_.Later(plan_.spreads ? furthest.weights : own_row_, plan_.spreads ? step : 1, groups);
  }

  // As the items of this run count.
  LaterRows<Real> LaterRowsOf(const ColumnRun& run) const {
    LaterRows<Real> later = later_;
    if (rows_.empty() || run.links.size() == 0) return later;
    const int64_t column = run.links.begin + run.links.size() / 2;
    later.linked += columns_[column].linked;
    later.weights += plan_.spreads * columns_[column].weights;
    return later;
  }

  // Calls `visit(items)` for the groups of the run's pixels, in as few lines as can be.
  template <class Visitor>
  IMGOPS_INLINE void ForEachLine(const ColumnRun& run, const Visitor& visit) const {
    const int64_t column = run.first - strip_.columns.begin, groups = map_.groups;
    const Item first{column * output_.channels, 0, !plan_.spreads * column * weights_.channels};
    const Item group{output_.channels / groups, map_.group_channels, weights_.channels / groups};
    // A step that is never taken may be too large to multiply.
    const int64_t period = run.count > 1 ? plan_.period : 1;
    const int64_t linked_step = run.count > 1 ? plan_.linked_step : 1;
    if (period == 1 && linked_step == 1) return visit(Items{first, group, run.count * groups});
    const Item pixel{period * output_.channels, linked_step * linked_.channels,
                     (plan_.spreads ? linked_step : period) * weights_.channels};
    for (int64_t i = 0; i < Min(groups, run.count); ++i) {
      visit(groups <= run.count ? Items{first + group * i, pixel, run.count}
                                : Items{first + pixel * i, group, groups});
    }
  }

  void Sum(const ColumnRun& run, Real* output) const {
    const Terms<Real> terms{rows_.data(), rows_.data() + rows_.size(),
                            columns_.data() + run.links.begin, columns_.data() + run.links.end, LaterRowsOf(run)};
    ForEachLine(run, [&](const Items& items) {
      SumProducts(terms, items, map_.group_channels, output);
    });
  }

  // A tap outside the image borrows the place of one inside, and is then cleared.
  void Dot(const ColumnRun& run, Real* output) {
    const int64_t count = map_.taps(), inside = rows_.size() * run.links.size();
    taps_.assign(count, nullptr), outside_.clear();
    for (size_t r = 0; r < rows_.size(); ++r) {
      for (int64_t i = run.links.begin; i < run.links.end; ++i) {
        taps_[row_taps_[r] + columns_[i].weights] = rows_[r].linked + columns_[i].linked;
      }
    }
    for (int64_t tap = 0; tap < count && inside < count; ++tap) {
      if (taps_[tap]) continue;
      outside_.push_back(tap);
      if (inside > 0) taps_[tap] = rows_[0].linked + columns_[run.links.begin].linked;
    }
    ForEachLine(run, [&](const Items& items) {
      if (inside > 0) {
        WithVectorFor<Real>(map_.group_channels, [&](auto vector) {
          DotItems<decltype(vector)>(own_row_, taps_.data(), count, items, map_.group_channels, LaterRowsOf(run), output);
        });
      }
      for (int64_t i = 0; i < items.count && !outside_.empty(); ++i) {
        for (const int64_t tap : outside_) output[items.first.output + i * items.step.output + tap] = 0;
      }
    });
  }

  const LocalPlan& plan_;
  const LocalCall& call_;
  const LocalMap& map_;
  const bool correlates_;
  Rows<Real> output_, linked_, weights_;  // in a correlation, the last holds the query
  Strip strip_;
  std::vector<typename Terms<Real>::Column> columns_;

  // Of the current row.
  const Real* own_row_ = nullptr;
  LaterRows<Real> later_;
  std::vector<Link<int64_t>> slices_, lines_;
  std::vector<typename Terms<Real>::Row> rows_;
  std::vector<int64_t> row_taps_, outside_;
  std::vector<const Real*> taps_;
};

void WorkOnLocal(const LocalPlan& plan, WorkQueue& queue) {
  plan.call.scalar == Scalar::kDouble ? LocalWorker<double>(plan).Run(queue)
                                      : LocalWorker<float>(plan).Run(queue);
}

IMGOPS_ISA_END

const imgops::cpu::LocalLoops imgops::cpu::IMGOPS_ISA::kLocalLoops = {WorkOnLocal};
