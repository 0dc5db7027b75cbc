// One thread's way through the rows of a LocalPlan.
#pragma once

#include "cc/cpu/local/channel_dots.h"
#include "cc/cpu/local/channel_sums.h"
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
                 plan.spreads ? plan.Reach(1) : 1) {
    terms_.spreads = plan.spreads;
    terms_.groups = map_.groups, terms_.channels = map_.group_channels;
    terms_.taps = map_.taps(), terms_.row_taps = map_.windows[2].taps;
  }

  void Run(WorkQueue& queue) {
    const int64_t depth = map_.side(call_.written, 0), height = map_.side(call_.written, 1);
    int64_t strip = -1;
    queue.ForEach([&](int64_t item) {
      const int64_t own = item / plan_.rows, row = item % plan_.rows;
      if (std::exchange(strip, own) != own) BeginStrip(own);
      const RowNumber number{row / height / depth, row / height % depth, row % height};
      ReadRows(number);
      output_.Write(number, [&](Real* output) { terms_.output = output, MakeRow(number); });
    });
  }

 private:
  void BeginStrip(int64_t number) {
    const Strip& strip = terms_.strip;
    plan_.PlanStrip(number, &terms_.strip);
    output_.SetColumns(strip.columns);
    linked_.SetColumns(strip.linked_columns);
    weights_.SetColumns(plan_.spreads ? strip.linked_columns : strip.columns);
    terms_.column = {output_.column_step(), linked_.column_step(), weights_.column_step()};
    const Item step =
        terms_.channel = {output_.channel_step(), linked_.channel_step(), weights_.channel_step()};
    terms_.group = {output_.channels / map_.groups * step.output, map_.group_channels * step.linked,
                    weights_.channels / map_.groups * step.weights};
    terms_.weights_ahead =
        !correlates_ * weights_.pitch_of_planes_in_place() * (plan_.spreads ? map_.upsample[1] : 1);
    if (plan_.along_pixels) return planes_.BeginStrip(terms_);
    if (correlates_) return dots_.BeginStrip(plan_, strip);
    const int64_t beyond = sums_.BeginStrip(terms_);
    if (!plan_.spreads) weights_.SetColumns(strip.columns, beyond);
  }

  void ReadRows(const RowNumber& number) {
    slices_.clear(), lines_.clear(), terms_.rows.clear();
    if (terms_.strip.linked_columns.size() == 0 || map_.group_channels == 0) return;
    plan_.ListLinks(0, number.z, &slices_);
    plan_.ListLinks(1, number.y, &lines_);
    terms_.query = plan_.spreads ? nullptr : weights_.Read(number);
    for (const Link<int64_t>& z : slices_) {
      for (const Link<int64_t>& y : lines_) {
        const RowNumber linked{number.image, z.position, y.position};
        const int64_t tap = (z.tap * map_.windows[1].taps + y.tap) * terms_.row_taps;
        const Real* const weights = plan_.spreads ? weights_.Read(linked) : terms_.query;
        terms_.rows.push_back(
            {linked_.Read(linked), weights + !correlates_ * tap * terms_.channel.weights, tap});
      }
    }
  }

  // What the next row of the output will be the first to touch. A spread lists its links backwards.
  void ListLaterRows(const RowNumber& number) {
    const bool backwards = plan_.spreads && !map_.inside;
    const RowNumber furthest{number.image, (backwards ? slices_[0] : slices_.back()).position,
                             (backwards ? lines_[map_.upsample[1] - 1] : lines_.back()).position};
    RowPrefetch& prefetch = terms_.prefetch;
    prefetch.Clear();
    prefetch.Add(output_.Ahead(number, 1));
    if (!plan_.spreads && !terms_.weights_ahead) prefetch.Add(weights_.Ahead(number, 1));
    const int64_t rows = plan_.spreads ? map_.upsample[1] : map_.windows[1].stride;
    for (int64_t i = 0; i < Min<int64_t>(rows, lines_.size()); ++i) {
      prefetch.Add(linked_.Ahead(furthest, rows - i));
      if (plan_.spreads && !terms_.weights_ahead) prefetch.Add(weights_.Ahead(furthest, rows - i));
    }
  }

  void MakeRow(const RowNumber& number) {
    const auto& rows = terms_.rows;
    const bool has_gaps =
        correlates_ && plan_.along_pixels && int64_t(rows.size()) * terms_.row_taps < terms_.taps;
    if (rows.empty() || has_gaps) output_.Clear(terms_.output);
    if (rows.empty()) return;
    ListLaterRows(number);
    if (plan_.along_pixels) return planes_.Run(terms_, correlates_);
    correlates_ ? dots_.Run(terms_) : sums_.Run(terms_);
  }

  const LocalPlan& plan_;
  const LocalCall& call_;
  const LocalMap& map_;
  const bool correlates_;
  Rows<Real> output_, linked_, weights_;  // in a correlation, the last holds the query
  Terms<Real> terms_;
  ChannelDots<Real> dots_;
  ChannelSums<Real> sums_;
  PixelProducts<Real> planes_;
  std::vector<Link<int64_t>> slices_, lines_;
};

void WorkOnLocal(const LocalPlan& plan, WorkQueue& queue) {
  plan.call.scalar == Scalar::kDouble ? LocalWorker<double>(plan).Run(queue)
                                      : LocalWorker<float>(plan).Run(queue);
}

IMGOPS_ISA_END

const imgops::cpu::LocalLoops imgops::cpu::IMGOPS_ISA::kLocalLoops = {kVectorBytes, WorkOnLocal};
