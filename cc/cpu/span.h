// Ranges of rows, columns or planes.
#pragma once

#include <cstdint>

#include "cc/core/host_device.h"

namespace imgops::cpu {

struct Span {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
  // The part that a shift by `shift` takes into [0, limit).
  Span Inside(int64_t shift, int64_t limit) const {
    const int64_t first = Clamp(-shift, begin, end);
    return {first, Clamp(limit - shift, first, end)};
  }
};

}  // namespace imgops::cpu
