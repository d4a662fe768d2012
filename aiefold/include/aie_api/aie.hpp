// AMD's aie_api for AIE2 and AIE2P, as far as aiefold implements it on the host. See docs/cpp-kernels.md.
#pragma once

// Kernels count on getting these with the API.
#include <algorithm>
#include <array>
#include <cassert>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "../aiefold/prelude.hpp"
#include "../aiefold/numerics/mmul.hpp"
