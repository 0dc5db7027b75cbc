// All the inner loops, over the primitives that the including file has defined.

namespace {
// clang-format off: each part uses those before it
#include "cc/cpu/bytes.inc"
#include "cc/cpu/rows.inc"
#include "cc/cpu/transpose.inc"
#include "cc/cpu/move_rows.inc"
#include "cc/cpu/wide.inc"
#include "cc/cpu/sum_rows.inc"
#include "cc/cpu/blend_rows.inc"
#include "cc/cpu/glimpse_planes.inc"
#include "cc/cpu/glimpse_rows.inc"
#include "cc/cpu/glimpse_gradients.inc"
// clang-format on
}  // namespace

extern const Isa kIsa;
const Isa kIsa = {kName,           kHasShuffle ? kVectorBytes : 0,
                  MoveRows,        SumRows,
                  BlendRows,       GlimpseRows,
                  GlimpseGradRows, OffsetsGrad};
