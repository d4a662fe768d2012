// The core's rounding and saturation modes, and what they do to one number.
#pragma once

#include "../core.h"
#include "../elements.hpp"

// In a code, 8 asks for the nearest and 1 for upward. 2 turns the direction for negative numbers, and 4 for odd ones.
enum : unsigned {
  rnd_floor = 0, rnd_ceil = 1, rnd_sym_floor = 2, rnd_sym_ceil = 3, rnd_neg_inf = 8, rnd_pos_inf = 9,
  rnd_sym_zero = 10, rnd_sym_inf = 11, rnd_conv_even = 12, rnd_conv_odd = 13,
};

namespace aie {

enum class rounding_mode : unsigned {
  floor = rnd_floor, ceil = rnd_ceil, symmetric_floor = rnd_sym_floor, symmetric_ceil = rnd_sym_ceil,
  negative_inf = rnd_neg_inf, positive_inf = rnd_pos_inf, symmetric_zero = rnd_sym_zero, symmetric_inf = rnd_sym_inf,
  conv_even = rnd_conv_even, conv_odd = rnd_conv_odd,
};
enum class saturation_mode : unsigned { none = 0, saturate = 1, truncate = 1, symmetric = 3 };

inline rounding_mode get_rounding() { return rounding_mode(aiefold::rounding()); }
inline void set_rounding(rounding_mode mode) { aiefold::set_rounding(unsigned(mode)); }
inline rounding_mode swap_rounding(rounding_mode mode) {
  const rounding_mode before = get_rounding();
  set_rounding(mode);
  return before;
}

inline saturation_mode get_saturation() { return saturation_mode(aiefold::saturation()); }
inline void set_saturation(saturation_mode mode) { aiefold::set_saturation(unsigned(mode)); }
inline saturation_mode swap_saturation(saturation_mode mode) {
  const saturation_mode before = get_saturation();
  set_saturation(mode);
  return before;
}

} // namespace aie

inline unsigned get_rnd() { return aiefold::rounding(); }
inline void set_rnd(unsigned code) { aiefold::set_rounding(code); }
inline void clr_rnd() { set_rnd(rnd_floor); }
inline unsigned get_satmode() { return aiefold::saturation(); }
inline void set_satmode(unsigned code) { aiefold::set_saturation(code); }
inline void set_sat() { set_satmode(1); }
inline void set_symsat() { set_satmode(3); }
inline void clr_sat() { set_satmode(0); }

namespace aiefold {

constexpr bool is_aie2 = __AIE_ARCH__ == 20;

template <typename To, typename From> AIEFOLD_INLINE constexpr To same_bits(From value) {
  return __builtin_bit_cast(To, value);
}

// value / 2^shift. It has no branch on the value, so that a loop over lanes vectorizes.
template <typename T> AIEFOLD_INLINE constexpr T shift_round(T value, unsigned shift, unsigned rounding) {
  using Bits = std::make_unsigned_t<T>;
  const Bits dropped = (Bits(1) << shift) - 1, nearest = -Bits(rounding >> 3 & 1);
  const T floor = value >> shift;
  const Bits negative = Bits(value) >> (8 * sizeof(T) - 1);
  const Bits upward = -((rounding ^ (rounding >> 1 & negative) ^ (rounding >> 2 & Bits(floor))) & 1);
  const Bits bias = (nearest & dropped >> 1) + (upward & dropped & (~nearest | 1));
  return floor + T(((Bits(value) & dropped) + bias) >> shift);
}

// What a saturation mode lets through to T. Without saturation that is everything, and the cast to T then wraps.
template <typename T> struct Limits {
  AIEFOLD_INLINE constexpr explicit Limits(unsigned saturation)
      : high(saturation & 1 ? int64(~uint64(0) >> (64 - bits_of<T> + is_signed<T>)) : INT64_MAX),
        low(!(saturation & 1) ? INT64_MIN : is_signed<T> ? -high - (saturation != 3) : 0) {}
  AIEFOLD_INLINE constexpr T operator()(int64 value) const {
    value = value < low ? low : value;
    return T(value > high ? high : value);
  }
  int64 high, low;
};

} // namespace aiefold

namespace aie::detail {

template <typename T> AIEFOLD_INLINE T saturate(int64 value) {
  return aiefold::Limits<T>(aiefold::saturation())(value);
}

} // namespace aie::detail
