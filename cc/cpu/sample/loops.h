// What each instruction set compiles for sampling.
#pragma once

#include "cc/core/sample.h"
#include "cc/cpu/isa.h"
#include "cc/cpu/parallel.h"

namespace imgops::cpu {

struct SamplePlan {
  const SampleCall& call;
  int64_t block_items;  // whose points are placed together
  // The tasks of one image: its blocks or, for the gradient by it, bands of its pixels.
  int64_t tasks;
};

struct SampleLoops {
  void (*work)(const SamplePlan&, WorkQueue&);
};

IMGOPS_DECLARE_LOOPS(SampleLoops, Isa::kAvx512F)

}  // namespace imgops::cpu
