#ifdef __aarch64__
#define IMGOPS_NEON
#include "cc/cpu/loops/all.h"
#endif
