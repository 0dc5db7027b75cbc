// Lets a kernel that needs its channels last serve tensors that have them first.
#pragma once

#include <cstdint>

namespace imgops::cuda {

// From [matrices, rows, columns] to [matrices, columns, rows], for under 2^30 values of 2, 4 or 8
// bytes.
void TransposeMatrices(void* stream, int64_t matrices, int64_t rows, int64_t columns, int bytes,
                       const void* source, void* target);

// The room of a tensor in scratch memory, so that the next is aligned too.
inline int64_t Padded(int64_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace imgops::cuda
