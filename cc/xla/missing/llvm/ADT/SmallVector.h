// See ArrayRef.h.
#pragma once

#include <vector>

namespace llvm {
template <class T, unsigned = 0>
using SmallVector = std::vector<T>;
}
