// The raw intrinsics, which the AIE compiler declares unasked.
#pragma once

#include "aiefold/prelude.hpp"
