// The families that need no byte permutes.
#ifdef __x86_64__
#define IMGOPS_AVX512F
#include "cc/cpu/local/define_loops.h"
#include "cc/cpu/sample/define_loops.h"
#endif
