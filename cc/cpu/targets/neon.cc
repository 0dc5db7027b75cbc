#ifdef __aarch64__
#define IMGOPS_NEON
#include "cc/cpu/targets/all.h"
#endif
