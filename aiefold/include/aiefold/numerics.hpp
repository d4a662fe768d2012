// Everything that rounds, saturates or accumulates.
#pragma once

#include "numerics/accum.hpp"
