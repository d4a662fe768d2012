// bfloat16, which is the AIE compiler's __bf16, and its scalar arithmetic.
#pragma once

#include <concepts>
#include <limits>

#include "rounding.hpp"

namespace aiefold {

template <typename T> concept Number = std::is_arithmetic_v<T>;

AIEFOLD_INLINE constexpr uint16 round_to_bfloat16(float value, unsigned rounding) {
  const int32 bits = same_bits<int32>(value), sign = bits >> 31, magnitude = bits & 0x7fffffff;
  const int32 rounded = (shift_round((magnitude ^ sign) - sign, 16, rounding) ^ sign) - sign;
  // A NaN is cut short, and must not turn into infinity.
  const int32 upper = magnitude >> 16, nan = upper + (upper == 0x7f80);
  return uint16((sign & 0x8000) | (magnitude > 0x7f800000 ? nan : rounded));
}

} // namespace aiefold

struct bfloat16 {
  bfloat16() = default;

  // The compiler rounds a constant to the nearest. At run time a cast goes through the vector unit, and its mode.
  template <aiefold::Number T>
  AIEFOLD_INLINE constexpr bfloat16(T value)
      : bits(aiefold::round_to_bfloat16(float(value), std::is_constant_evaluated() || __builtin_constant_p(value)
                                                          ? unsigned(rnd_conv_even)
                                                          : aiefold::rounding())) {}

  AIEFOLD_INLINE static constexpr bfloat16 from_bits(uint16 bits) { return aiefold::same_bits<bfloat16>(bits); }
  AIEFOLD_INLINE constexpr operator float() const { return aiefold::same_bits<float>(uint32(bits) << 16); }

  uint16 bits;
};

namespace aiefold {

// The compiler keeps an expression of bfloat16 in float, and rounds when it is assigned, cast or passed. So the result
// of an operator is a bfloat16 that also knows its float, which only the next operator of the same expression reads.
struct bfloat16_result : bfloat16 {
  template <typename T> AIEFOLD_INLINE constexpr bfloat16_result(T value) : bfloat16(value), unrounded(value) {}
  float unrounded;
};

template <typename T> concept Bfloat16 = OneOf<std::remove_cvref_t<T>, bfloat16, bfloat16_result>;
// An integer that meets a bfloat16 becomes one. With a float or a double, the built-in operators are right.
template <typename T> concept Bfloat16Operand = Bfloat16<T> || std::is_integral_v<std::remove_cvref_t<T>>;
template <typename A, typename B>
concept Bfloat16Operands = (Bfloat16<A> || Bfloat16<B>) && Bfloat16Operand<A> && Bfloat16Operand<B>;

template <typename T> AIEFOLD_INLINE constexpr float operand(T &&value) {
  if constexpr (std::is_same_v<T, bfloat16_result>) return value.unrounded;
  else return bfloat16(value);
}

} // namespace aiefold

#define AIEFOLD_BFLOAT16_OPERATOR(op)                                                                                  \
  template <typename A, typename B> requires aiefold::Bfloat16Operands<A, B>                                           \
  AIEFOLD_INLINE constexpr aiefold::bfloat16_result operator op(A &&a, B &&b) {                                        \
    return aiefold::operand(static_cast<A &&>(a)) op aiefold::operand(static_cast<B &&>(b));                           \
  }                                                                                                                    \
  template <typename B> AIEFOLD_INLINE constexpr bfloat16 &operator op##=(bfloat16 &a, B &&b) {                        \
    return a = a op static_cast<B &&>(b);                                                                              \
  }
AIEFOLD_BFLOAT16_OPERATOR(+)
AIEFOLD_BFLOAT16_OPERATOR(-)
AIEFOLD_BFLOAT16_OPERATOR(*)
AIEFOLD_BFLOAT16_OPERATOR(/)
#undef AIEFOLD_BFLOAT16_OPERATOR

AIEFOLD_INLINE constexpr bfloat16 operator+(bfloat16 a) { return a; }
AIEFOLD_INLINE constexpr bfloat16 operator-(bfloat16 a) { return bfloat16::from_bits(a.bits ^ 0x8000); }
AIEFOLD_INLINE constexpr aiefold::bfloat16_result operator-(aiefold::bfloat16_result &&a) { return -a.unrounded; }

// These deduce their type from their operands, and must take a result for the bfloat16 that it is.
namespace std {
template <aiefold::Bfloat16 A, aiefold::Bfloat16 B> requires(sizeof(A) != sizeof(B))
constexpr bfloat16 max(const A &a, const B &b) { return a < b ? bfloat16(b) : bfloat16(a); }
template <aiefold::Bfloat16 A, aiefold::Bfloat16 B> requires(sizeof(A) != sizeof(B))
constexpr bfloat16 min(const A &a, const B &b) { return b < a ? bfloat16(b) : bfloat16(a); }
} // namespace std

namespace aie {
template <std::same_as<aiefold::bfloat16_result> T> constexpr bfloat16 max(T a, bfloat16 b) { return a < b ? b : a; }
template <std::same_as<aiefold::bfloat16_result> T> constexpr bfloat16 min(T a, bfloat16 b) { return b < a ? b : a; }
template <std::same_as<aiefold::bfloat16_result> T> constexpr bfloat16 abs(T a) { return a.from_bits(a.bits & 0x7fff); }
} // namespace aie

template <> struct std::numeric_limits<bfloat16> {
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false;
  static constexpr bool has_infinity = true, has_quiet_NaN = true;
  static constexpr int radix = 2, digits = 8, min_exponent = -125, max_exponent = 128;
  static constexpr bfloat16 min() { return bfloat16::from_bits(0x0080); }
  static constexpr bfloat16 max() { return bfloat16::from_bits(0x7f7f); }
  static constexpr bfloat16 lowest() { return bfloat16::from_bits(0xff7f); }
  static constexpr bfloat16 epsilon() { return bfloat16::from_bits(0x3c00); }
  static constexpr bfloat16 infinity() { return bfloat16::from_bits(0x7f80); }
  static constexpr bfloat16 quiet_NaN() { return bfloat16::from_bits(0x7fc0); }
};
