#include "cc/cpu/loops/all.h"
