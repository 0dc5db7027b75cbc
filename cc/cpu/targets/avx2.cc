#ifdef __x86_64__
#define IMGOPS_AVX2
#include "cc/cpu/targets/all.h"
#endif
