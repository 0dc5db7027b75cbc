// The MapLoops of the instruction set that the including file has chosen.
#pragma once

#include "cc/cpu/map/lines.h"
#include "cc/cpu/map/move.h"
#include "cc/cpu/map/sum.h"

const imgops::cpu::MapLoops imgops::cpu::IMGOPS_ISA::kMapLoops = {
    kVectorBytes, kHasShuffle, MoveRows, SumRows, MoveLines, SumSweep, Divide};
