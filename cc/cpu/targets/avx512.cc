#ifdef __x86_64__
#define IMGOPS_AVX512
#include "cc/cpu/boxes/define_loops.h"
#include "cc/cpu/map/define_loops.h"
#endif
