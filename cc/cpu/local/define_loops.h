// One thread's way through the rows of a LocalPlan.
#pragma once

#include <algorithm>

#include "cc/cpu/local/loops.h"
#include "cc/cpu/local/pixel_products.h"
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
        output_(plan, call_.written, call_.output, 1, 1),
        linked_(plan, plan.spreads ? LocalTensor::kValues : LocalTensor::kImage,
                plan.spreads ? call_.values : call_.image, plan.Reach(0), plan.Reach(1)),
        weights_(plan, correlates_ ? LocalTensor::kValues : LocalTensor::kWeights,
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
    tap_step_ = correlates_ ? 1 : weights_.channel_step();
    for (const auto& [position, tap] : strip_.links) {
      const int64_t column = position - strip_.linked_columns.begin;
      columns_.push_back({column * linked_.column_step(),
                          plan_.spreads * column * weights_.column_step() + tap * tap_step_});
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
        rows_.push_back({linked_.Read(linked), correlates_ ? nullptr : weights + tap * tap_step_});
        row_taps_.push_back(tap);
      }
    }
  }

  void FindLaterRows(const Real* output) {
    later_ = {};
    if (rows_.empty() || plan_.along_pixels) return;
    const auto& furthest =
        plan_.spreads && !map_.inside ? rows_[map_.upsample[1] - 1] : rows_.back();
    const int64_t step = plan_.spreads ? map_.upsample[1] : map_.windows[1].stride,
                  groups = map_.groups;
    std::tie(later_.output, later_.sizes.output) = output_.Later(output, 1, groups);
    std::tie(later_.linked, later_.sizes.linked) = linked_.Later(furthest.linked, step, groups);
    std::tie(later_.weights, later_.sizes.weights) = weights_.Later(
        plan_.spreads ? furthest.weights : own_row_, plan_.spreads ? step : 1, groups);
  }

  // As the items of this run count.
  LaterRows<Real> LaterRowsOf(const ColumnRun& run) const {
    LaterRows<Real> later = later_;
    if (!later.any() || run.links.size() == 0) return later;
    const int64_t column = run.links.begin + run.links.size() / 2;
    later.linked += columns_[column].linked;
    later.weights += plan_.spreads * columns_[column].weights;
    return later;
  }

  Item Steps(int64_t (Rows<Real>::*step)() const) const {
    return {(output_.*step)(), (linked_.*step)(), (weights_.*step)()};
  }

  // The pixels of a run, each with its groups.
  Items ItemsOf(const ColumnRun& run) const {
    const int64_t column = run.first - strip_.columns.begin, groups = map_.groups;
    const Item across = Steps(&Rows<Real>::column_step), down = Steps(&Rows<Real>::channel_step);
    // A step that is never taken may be too large to multiply.
    const int64_t period = run.count > 1 ? plan_.period : 1,
                  linked = run.count > 1 ? plan_.linked_step : 1;
    return {{column * across.output, 0, !plan_.spreads * column * across.weights},
            {period * across.output, linked * across.linked,
             (plan_.spreads ? linked : period) * across.weights},
            run.count,
            {output_.channels / groups * down.output, map_.group_channels * down.linked,
             weights_.channels / groups * down.weights},
            groups};
  }

  // Calls `visit(items)` for all those groups, in as few lines as can be.
  template <class Visitor>
  IMGOPS_INLINE void ForEachLine(const Items& all, const Visitor& visit) const {
    if (plan_.period == 1 && plan_.linked_step == 1)
      return visit(Items{all.first, all.group, all.count * all.groups});
    for (int64_t i = 0; i < Min(all.groups, all.count); ++i) {
      visit(all.groups <= all.count ? Items{all.first + all.group * i, all.step, all.count}
                                    : Items{all.first + all.step * i, all.group, all.groups});
    }
  }

  Pixels PixelsOf(const Items& all, int64_t group) const {
    return {all.first + all.group * group, Steps(&Rows<Real>::channel_step), all.count,
            map_.group_channels,
            (correlates_ ? output_ : weights_).bytes_to_next_row() *
                (plan_.spreads ? map_.upsample[1] : 1)};
  }

  // Leaves only the first tap of each window in `terms`, if its taps lie as the items do.
  bool Slide(const Items& all, Terms<Real>* terms) const {
    const int64_t phases = plan_.spreads ? plan_.linked_step : 1,
                  count = terms->columns_end - terms->columns;
    if (all.count < kMaxItems || count / phases < kMaxItems - 1) return false;
    const auto* const c = terms->columns;
    const int64_t sign = c[phases].linked > c[0].linked ? 1 : -1,
                  step = c[phases].weights - c[0].weights;
    for (int64_t i = phases; i < count; ++i) {
      if (c[i].linked - c[i - phases].linked != sign * all.step.linked ||
          c[i].weights - c[i - phases].weights != step)
        return false;
    }
    terms->columns += sign > 0 ? 0 : count - phases;
    terms->columns_end = terms->columns + phases;
    terms->sliding_taps = count / phases, terms->weight_step = sign * step;
    return true;
  }

  void Sum(const ColumnRun& run, Real* output) const {
    Terms<Real> terms{rows_.data(), rows_.data() + rows_.size(), columns_.data() + run.links.begin,
                      columns_.data() + run.links.end, LaterRowsOf(run)};
    const Items all = ItemsOf(run);
    const auto sum = [&](const Items& items) {
      SumProducts(terms, items, map_.group_channels, output);
    };
    if (!plan_.along_pixels) return Slide(all, &terms) ? sum(all) : ForEachLine(all, sum);
    for (int64_t group = 0; group < all.groups; ++group)
      SumPixels(terms, PixelsOf(all, group), output);
  }

  void Dot(const ColumnRun& run, Real* output) {
    const int64_t count = map_.taps(), inside = rows_.size() * run.links.size();
    taps_.assign(count, nullptr), outside_.clear();
    for (size_t r = 0; r < rows_.size(); ++r) {
      for (int64_t i = run.links.begin; i < run.links.end; ++i) {
        taps_[row_taps_[r] + columns_[i].weights] = rows_[r].linked + columns_[i].linked;
      }
    }
    const Items all = ItemsOf(run);
    if (plan_.along_pixels) {
      for (int64_t group = 0; group < all.groups; ++group) {
        Pixels pixels = PixelsOf(all, group);
        pixels.channels *= inside > 0;  // the query may not have been read
        DotPixels(own_row_, taps_.data(), count, pixels, output);
      }
      return;
    }
    // A tap outside the image borrows the place of one inside, and is then cleared.
    for (int64_t tap = 0; tap < count && inside < count; ++tap) {
      if (taps_[tap]) continue;
      outside_.push_back(tap);
      if (inside > 0) taps_[tap] = rows_[0].linked + columns_[run.links.begin].linked;
    }
    ForEachLine(all, [&](const Items& items) {
      if (inside > 0) {
        WithVectorFor<Real>(map_.group_channels, [&](auto vector) {
          DotItems<decltype(vector)>(own_row_, taps_.data(), count, items, map_.group_channels,
                                     LaterRowsOf(run), output);
        });
      }
      for (int64_t i = 0; i < items.count && !outside_.empty(); ++i) {
        for (const int64_t tap : outside_)
          output[items.first.output + i * items.step.output + tap] = 0;
      }
    });
  }

  const LocalPlan& plan_;
  const LocalCall& call_;
  const LocalMap& map_;
  const bool correlates_;
  Rows<Real> output_, linked_, weights_;  // in a correlation, the last holds the query
  Strip strip_;
  int64_t tap_step_ = 1;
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

const imgops::cpu::LocalLoops imgops::cpu::IMGOPS_ISA::kLocalLoops = {kVectorBytes, WorkOnLocal};
