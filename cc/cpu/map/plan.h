// Chooses how a call of Gather, Sum or Blend runs. plan.cc holds every reason.
#pragma once

#include <memory>

#include "cc/cpu/estimate.h"
#include "cc/cpu/map/sweep.h"
#include "cc/cpu/map/table_writer.h"

namespace imgops::cpu {

// The tables of the first strip and the first section, which are all that most calls have.
struct Tables {
  TableWriter writer;
  RowPlan strip;
  StepList section;
  bool streams = false;  // whether whole lines go past the caches
};

struct Plan {
  Sweep sweep;
  std::optional<Tables> tables;  // which then do the work
  Work work;
};

// Recent plans are kept, since a model makes the same few calls over and over.
std::shared_ptr<const Plan> PlanFor(const Transfer& transfer, Method allowed);

// For a strip after the first, which goes like that one if it can.
void PlanLaterStrip(const Tables& tables, int64_t strip, RowPlan* plan);

}  // namespace imgops::cpu
