// What a device can do. Each family of kernels serves some ops and their gradients.
//
// Pointers are the device's own and need only their scalar's alignment. Each kernel writes every
// element of its output, which must not be empty, and gives the same bits on every run.
#pragma once

#include "cc/core/attention.h"
#include "cc/core/box_kernels.h"
#include "cc/core/local.h"
#include "cc/core/map_kernels.h"
#include "cc/core/sample.h"

namespace imgops {

class Kernels : public MapKernels,
                public BoxKernels,
                public LocalKernels,
                public AttentionKernels,
                public SampleKernels {
 public:
  virtual ~Kernels() = default;
  // The one call that waits for the device.
  virtual bool IsTrue(const void* flag) const = 0;
};

}  // namespace imgops
