#ifdef __x86_64__
#define IMGOPS_AVX512
#include "cc/cpu/loops/all.h"
#endif
