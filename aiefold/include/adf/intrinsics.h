// The name under which Vitis offers the raw intrinsics. Its graphs (adf.h) are not implemented.
#pragma once

#include "../aiefold/prelude.hpp"
