// Defines the Isa of the instruction set that the including file has chosen.
#pragma once

#include "cc/cpu/loops/blend.h"
#include "cc/cpu/loops/crops.h"
#include "cc/cpu/loops/glimpse.h"
#include "cc/cpu/loops/glimpse_gradients.h"
#include "cc/cpu/loops/lines.h"
#include "cc/cpu/loops/move.h"
#include "cc/cpu/loops/sum.h"

namespace imgops::cpu::IMGOPS_ISA {

extern const Isa kIsa = {kName,
                         kHasShuffle ? kVectorBytes : 0,
                         StreamBytes,
                         MoveRows,
                         SumRows,
                         BlendRows,
                         MoveLines,
                         SumSweep,
                         GlimpseRows,
                         OffsetsGrad,
                         CropRows,
                         CropGradBands,
                         AddCropsBands,
                         DivideBands,
                         BilinearGradBands};

}  // namespace imgops::cpu::IMGOPS_ISA
