#include "cc/cpu/targets/all.h"
