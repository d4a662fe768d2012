// What the AIE compiler declares before it reads a kernel. Pass it with -include, and -D__AIE_ARCH__=20 or 21.
#pragma once

#if __AIE_ARCH__ == 20
#define __AIE2__ 1
#elif __AIE_ARCH__ == 21
#define __AIE2P__ 1
#else
#error "define __AIE_ARCH__ as 20 (AIE2, npu1) or 21 (AIE2P, npu2)"
#endif

#include "vector.hpp"

#include "numerics.hpp"
