// What the AIE compiler declares before it reads a kernel. Pass it with -include, and -D__AIE_ARCH__=20 or 21.
//
// A guard, since a precompiled header does not remember its own `#pragma once`.
#ifndef AIEFOLD_PRELUDE
#define AIEFOLD_PRELUDE

#if __AIE_ARCH__ == 20
#define __AIE2__ 1
#elif __AIE_ARCH__ == 21
#define __AIE2P__ 1
#else
#error "define __AIE_ARCH__ as 20 (AIE2, npu1) or 21 (AIE2P, npu2)"
#endif

#include "numerics.hpp"
#include "raw/addressing.hpp"
#include "raw/annotations.hpp"
#include "raw/lanes.hpp"
#include "raw/ports.hpp"
#include "raw/scalar.hpp"
#include "raw/shuffle.hpp"
#include "raw/tables.hpp"

// The rest of the API that no macro of a kernel's changes: here it is precompiled too.
#include "api/buffer_streams.hpp"
#include "api/iterators.hpp"
#include "api/lookup.hpp"
#include "api/loops.hpp"
#include "api/operators.hpp"
#include "api/print.hpp"
#include "api/reduce.hpp"
#include "api/tile.hpp"
#include "api/traits.hpp"

#endif
