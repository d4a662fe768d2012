// Intrinsics on scalars.
#pragma once

#include <bit>
#include <concepts>

// The leading zeros, or the leading ones of a negative number.
template <std::integral T> constexpr unsigned clb(T value) {
  return std::countl_zero(std::make_unsigned_t<decltype(+value)>(value < 0 ? ~value : +value));
}
