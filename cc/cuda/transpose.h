// Moves channels-first windows that lie far apart, through shared memory.
#pragma once

#include "cc/core/index_map.h"
#include "cc/core/scalar.h"

namespace imgops::cuda {

// A Gather that fills with zeros, or with `back` a Sum. Returns false, having done nothing, if the
// map is of another kind.
bool TryTranspose(void* stream, const IndexMap& map, Element element, bool back, const void* source,
                  void* target);

}  // namespace imgops::cuda
