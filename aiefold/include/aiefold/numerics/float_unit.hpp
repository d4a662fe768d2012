// One lane of the vector unit's floating-point adder and multiplier. Both read denormals, and flush those they would
// write.
//
// AIE2 lines all the terms of a sum up with the one of the largest exponent, rounds each to that one's 24 bits, adds
// them exactly and rounds once more. AIE2P is taken to round as IEEE 754 does. Ties go to even, whatever the core's
// mode.
#pragma once

#include "bfloat16.hpp"

namespace aiefold {

// The power of two that a number's exponent field stands for, or 0 for zero.
AIEFOLD_INLINE float binade(float value) {
  const int32 magnitude = same_bits<int32>(value) & 0x7fffffff;
  const int32 field = magnitude & 0x7f800000, least = (magnitude != 0) << 23;
  return same_bits<float>(field > least ? field : least);
}

AIEFOLD_INLINE float flush_denormal(float value) {
  const uint32 bits = same_bits<uint32>(value);
  return same_bits<float>(bits & 0x7f800000 ? bits : bits & 0x80000000);
}

// A double holds every term exactly. A product is not normalized, so its exponent is the sum of its factors'.
struct Term {
  AIEFOLD_INLINE Term(float addend) : value(addend), unit(binade(addend)) {}
  AIEFOLD_INLINE Term(float a, float b) : value(double(a) * b), unit(double(binade(a)) * binade(b)) {}
  double value, unit;
};

// AIE2's adder.
template <typename... Terms> AIEFOLD_INLINE float sum_terms(Terms... terms) {
  // Choices are made among integers, which lets the compiler vectorize them.
  uint64 top = 0;
  ((top = same_bits<uint64>(terms.unit) > top ? same_bits<uint64>(terms.unit) : top), ...);
  // The last bit of the offset is worth top / 2^23, so adding it rounds a term. It is finite, to let infinity through.
  constexpr uint64 most = same_bits<uint64>(0x1p256), step = same_bits<uint64>(0x1.8p29) - same_bits<uint64>(1.0);
  const double offset = same_bits<double>((top < most ? top : most) + step);
  const auto sum = same_bits<uint64>((... + ((terms.value + offset) - offset)));
  const uint64 underflows = ((sum & INT64_MAX) - same_bits<uint64>(0x1.ffffffp-127)) >> 63;
  return float(same_bits<double>(sum & ~(-underflows >> 1)));
}

// The multiplier's zero is never negative.
template <typename... Terms> AIEFOLD_INLINE float sum_products(Terms... terms) { return sum_terms(terms...) + 0.0f; }

AIEFOLD_INLINE float add_floats(float a, float b) {
  if constexpr (is_aie2) return sum_terms(Term(a), Term(b));
  else return flush_denormal(a + b);
}

// The factors are bfloat16 values.
AIEFOLD_INLINE float add_product(float acc, float a, float b) {
  if constexpr (is_aie2) return sum_products(Term(acc), Term(a, b));
  else return flush_denormal(__builtin_fmaf(a, b, acc));
}

// There is no float multiplier. Each factor is cut into three bfloat16, and up to nine products are added, small ones
// first.
enum Accuracy { accuracy_low, accuracy_fast, accuracy_safe };

#if __AIE_ARCH__ == 20 && defined(AIE2_FP32_EMULATION_ACCURACY_FAST)
constexpr Accuracy default_accuracy = accuracy_fast;
#elif __AIE_ARCH__ == 20 && defined(AIE2_FP32_EMULATION_ACCURACY_LOW)
constexpr Accuracy default_accuracy = accuracy_low;
#else
constexpr Accuracy default_accuracy = accuracy_safe;
#endif

struct Pieces {
  AIEFOLD_INLINE Pieces(float value, unsigned rounding) {
#if __AIE_ARCH__ == 20 && defined(AIE2_FP32_EMULATION_SET_RND_MODE)
    rounding = rnd_floor;
#endif
    high = bfloat16::from_bits(round_to_bfloat16(value, rounding));
    const float rest = add_floats(value, -high);
    middle = bfloat16::from_bits(round_to_bfloat16(rest, rounding));
    low = bfloat16::from_bits(round_to_bfloat16(add_floats(rest, -middle), rounding));
  }
  float high, middle, low;
};

// All the products but the largest, which the caller adds together with its accumulator.
template <Accuracy accuracy> AIEFOLD_INLINE float small_products(Pieces a, Pieces b) {
  float sum = 0;
  if constexpr (accuracy == accuracy_safe)
    sum = add_product(add_product(add_product(sum, a.low, b.low), a.low, b.middle), a.middle, b.low);
  if constexpr (accuracy != accuracy_low)
    sum = add_product(add_product(add_product(sum, a.high, b.low), a.middle, b.middle), a.low, b.high);
  return add_product(add_product(sum, a.middle, b.high), a.high, b.middle);
}

} // namespace aiefold
