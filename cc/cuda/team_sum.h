// Sums in which a team of threads shares each pixel's readers.
#pragma once

#include "cc/core/kernels.h"

namespace imgops::cuda {

// A Sum or a Blend. Returns false, having done nothing, if one thread per pixel would do as well.
bool TryTeamSum(void* stream, bool always_64_bit, const IndexMap& map, Element element,
                const void* values, Blending blending, void* image);

}  // namespace imgops::cuda
