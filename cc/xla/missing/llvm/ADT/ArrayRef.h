// TensorFlow 2.19 includes this header and the one beside it, but ships neither. They serve only
// parts of XLA that the lowering does not touch, and are searched last.
#pragma once

#include "absl/types/span.h"

namespace llvm {
template <class T>
using ArrayRef = absl::Span<const T>;
}
