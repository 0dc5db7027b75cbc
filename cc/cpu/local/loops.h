// What each instruction set compiles for the local kernels.
#pragma once

#include "cc/cpu/isa.h"
#include "cc/cpu/local/plan.h"
#include "cc/cpu/parallel.h"

namespace imgops::cpu {

struct LocalLoops {
  int vector_bytes;
  // The queue counts the rows of each strip.
  void (*work)(const LocalPlan&, WorkQueue&);
};

IMGOPS_DECLARE_LOOPS(LocalLoops, Isa::kAvx512F)

}  // namespace imgops::cpu
