// Keeps the memory of large results for the next ones.
//
// Without oneDNN, TensorFlow takes tensors from malloc, which hands large blocks back to the
// system. Clearing fresh pages for each result then takes longer than computing it.
#pragma once

#include "tensorflow/core/framework/allocator.h"

namespace imgops::ops {

// The allocator for a result of `bytes`, in place of TensorFlow's `usual` one, or null for that
// one.
tensorflow::Allocator* ResultAllocator(tensorflow::Allocator* usual, int64_t bytes);

}  // namespace imgops::ops
