// Compiles a stretch of one file for a newer instruction set.
//
// A flag such as -mavx2 would also apply to the inline functions of shared headers, and the linker
// might then pick those copies for everyone. So every header that the loops need is included here,
// before the target changes.
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#include "cc/core/window.h"
#include "cc/cpu/isa.h"

#define IMGOPS_PRAGMA(text) _Pragma(#text)

#ifdef __clang__
#define IMGOPS_BEGIN_TARGET(features) \
  IMGOPS_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define IMGOPS_END_TARGET IMGOPS_PRAGMA(clang attribute pop)
#else
#define IMGOPS_BEGIN_TARGET(features) \
  IMGOPS_PRAGMA(GCC push_options) IMGOPS_PRAGMA(GCC target(features))
#define IMGOPS_END_TARGET IMGOPS_PRAGMA(GCC pop_options)
#endif
