// The loops of every family, for the instruction set that the including file has chosen.
#pragma once

#include "cc/cpu/boxes/define_loops.h"
#include "cc/cpu/local/define_loops.h"
#include "cc/cpu/map/define_loops.h"
#include "cc/cpu/sample/define_loops.h"
