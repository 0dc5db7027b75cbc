// Keeps the plans of recent calls, since a model makes the same few calls over and over.
#pragma once

#include <functional>
#include <memory>

#include "cc/core/index_map.h"
#include "cc/cpu/plan/row_plan.h"

namespace imgops::cpu {

// All that most calls need.
struct FirstTables {
  RowPlan strip;
  StepList section;
};

// `options` holds whatever else `make` depends on. Any thread may call this.
std::shared_ptr<const FirstTables> CachedTables(const IndexMap& map, Shape options,
                                                const std::function<void(FirstTables*)>& make);

}  // namespace imgops::cpu
