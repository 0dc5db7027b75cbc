// The target of our custom calls in XLA. It needs only XLA's C interface, so JAX can run it too.
//
// A call has the op's inputs as operands. Its attributes are `op`, the op's own attributes (an
// integer is an array of one, and a list of words is joined by commas), and the values of each
// input that the host reads, by its name.
#pragma once

#include "cc/core/host_device.h"
#include "xla/ffi/api/c_api.h"

IMGOPS_EXPORT XLA_FFI_Error* imgops_xla_host(XLA_FFI_CallFrame* frame);
#ifdef IMGOPS_WITH_CUDA
IMGOPS_EXPORT XLA_FFI_Error* imgops_xla_cuda(XLA_FFI_CallFrame* frame);
#endif
