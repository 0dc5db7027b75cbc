// What each instruction set compiles for glimpses and crops. All give the same bits.
#pragma once

#include "cc/cpu/boxes/bands.h"
#include "cc/cpu/isa.h"

namespace imgops::cpu {

struct BandCall {
  const BoxPlan& plan;
  const Bands& bands;
  const void *boxes, *weights;
  void* images;
  int64_t planes_per_item;  // the queue counts the planes of each band, so many at a time
};
using BandLoop = void (*)(const BandCall&, WorkQueue&);

struct BoxLoops {
  // This queue counts the pieces of each box, and the next one boxes.
  void (*cut)(const BoxPlan&, WorkQueue&, const void* images, const char* fill_pattern,
              void* boxes);
  void (*offsets_grad)(const BoxPlan&, WorkQueue&, const void* images, const void* boxes, float*);
  BandLoop gradient, add_weighted, divide_by_cover;
};

IMGOPS_DECLARE_LOOPS(BoxLoops, Isa::kAvx512)

}  // namespace imgops::cpu
