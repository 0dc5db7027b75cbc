// The BoxLoops of the instruction set that the including file has chosen.
#pragma once

#include "cc/cpu/boxes/forward.h"
#include "cc/cpu/boxes/gradient.h"
#include "cc/cpu/boxes/tiles.h"

const imgops::cpu::BoxLoops imgops::cpu::IMGOPS_ISA::kBoxLoops = {CutBoxes, OffsetsGrad, Gradient,
                                                                  AddWeighted, DivideByCover};
