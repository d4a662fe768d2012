// Many kernels include this and use none of it. Its windows and streams are not implemented.
#pragma once

#include "aie.hpp"
