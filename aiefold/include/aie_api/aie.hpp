#pragma once
#include "../aiefold/prelude.hpp"
