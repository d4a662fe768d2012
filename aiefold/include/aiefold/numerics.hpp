// Everything that rounds, saturates or accumulates. aie::mmul comes with aie_api/aie.hpp.
#pragma once

#include "numerics/conversions.hpp"
#include "numerics/elementary.hpp"
#include "numerics/raw_products.hpp"
