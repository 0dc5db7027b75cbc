// A mean without weights, as a sum and a pass that divides it. Sums have the faster loops.
#pragma once

#include "cc/core/index_map.h"
#include "cc/core/scalar.h"
#include "cc/cpu/parallel.h"

namespace imgops::cpu {

// False for half precision, whose sums would be rounded before the division, and where too few
// values share the counting of each column's readers, as in one long signal.
bool CanDivideSums(const IndexMap& map, Element element);

// A pixel without readers stays 0.
void DivideByReaders(const ThreadPool& pool, const IndexMap& map, Element element, void* image);

}  // namespace imgops::cpu
