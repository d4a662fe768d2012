// Between floating point and fixed point, and the raw forms of ups and srs.
#pragma once

#include "sums.hpp"

namespace aiefold {

AIEFOLD_INLINE float power_of_two(int exponent) { return same_bits<float>((127 + exponent) << 23); }

// Each 16 bits convert exactly, and the vector unit adds them, from the top down.
template <typename T> AIEFOLD_INLINE float fixed_to_float(T value, int shift) {
  constexpr int top = bits_of<T> > 16 ? bits_of<T> - 16 : 0;
  float sum = int32(value >> top) * power_of_two(top - shift);
  for (int low = top - 16; low >= 0; low -= 16) sum = add_floats(sum, uint16(value >> low) * power_of_two(low - shift));
  return sum;
}

template <typename T, unsigned N, typename Source>
AIEFOLD_UNCHECKED aie::vector<T, N> to_floats(Source source, int shift) {
  aie::accum<accfloat, N> out;
  for (unsigned i = 0; i < N; ++i) {
    if constexpr (Accum<Source>) out.lanes[i] = fixed_to_float(source.lanes[i], shift);
    else out.lanes[i] = fixed_to_float(source.get(i), shift);
  }
  return out.template to_vector<T>();
}

// value / 2^exponent, for quotients of about 16 bits: beside a float whose last bit is worth 2^exponent, the adder
// rounds it.
AIEFOLD_INLINE int32 round_in_adder(float value, int exponent) {
  const float offset = 0x1.02p23f * power_of_two(exponent);
  return int32(same_bits<uint32>(add_floats(value, offset)) - same_bits<uint32>(offset));
}

// To the nearest and saturating, whatever the core's modes.
template <typename T> AIEFOLD_INLINE T float_to_fixed(float value, int shift) {
  if constexpr (bits_of<T> <= 16) return Limits<T>(1)(round_in_adder(value, -shift));
  const int32 high = Limits<integer<16, is_signed<T>>>(1)(round_in_adder(value, 16 - shift));
  const int32 low = round_in_adder(add_floats(value, -high * power_of_two(16 - shift)), -shift);
  return Limits<T>(1)(int64(high) * 65536 + Limits<uint16>(1)(low) - Limits<uint16>(1)(int32(-uint32(low))));
}

// Toward minus infinity and saturating, whatever the core's modes. A NaN counts as too large.
AIEFOLD_INLINE int32 floor_to_int(bfloat16 value, int shift) {
  if ((value.bits & 0x7fff) > 0x7f80) return INT32_MAX;
  const int32 field = value.bits >> 7 & 255, sign = -(value.bits >> 15);
  const int64 significand = (((value.bits & 127) | (field ? 128 : 0)) ^ sign) - sign;
  const int32 up = (field ? field : 1) - 134 + shift;
  return Limits<int32>(1)(up >= 0 ? significand << (up < 32 ? up : 32) : significand >> (up > -32 ? -up : 32));
}

template <typename T, bool floors, typename From, unsigned N>
AIEFOLD_UNCHECKED aie::vector<T, N> to_integers(aie::vector<From, N> v, int shift) {
  aie::vector<T, N> out{};
  for (unsigned i = 0; i < N; ++i) {
    if constexpr (floors) out.set(T(floor_to_int(v.lanes[i], shift)), i);
    else out.set(float_to_fixed<T>(v.lanes[i], shift), i);
  }
  return out;
}

template <unsigned N, typename R> requires(sizeof(R) == 4 * N)
AIEFOLD_INLINE auto as_floats(const R &r) {
  return aie::accum<accfloat, N>(r);
}

// ssrs keeps a quarter of a lane's bits and lsrs half.
template <unsigned Ratio, bool Signed, typename Acc>
AIEFOLD_INLINE auto narrow(const Acc &acc, int shift, bool is_signed) {
  return acc.template to_vector_sign<integer<Acc::accum_bits() / Ratio, Signed>>(is_signed, shift);
}
template <typename Tag, typename T, unsigned N>
AIEFOLD_INLINE auto widen(const aie::vector<T, N> &v, int shift, bool is_signed) {
  aie::accum<Tag, N> out;
  return out.from_vector_sign(v, is_signed, shift), out;
}

} // namespace aiefold

namespace aie {

template <aiefold::Float To = float, aiefold::Register R> requires(!R::is_floating_point())
AIEFOLD_INLINE vector<To, R::size()> to_float(const R &integers, int shift = 0) {
  return aiefold::to_floats<To, R::size()>(integers, shift);
}

template <aiefold::Integer To = int32, aiefold::Float T, unsigned N>
AIEFOLD_INLINE vector<To, N> to_fixed(const vector<T, N> &v, int shift = 0) {
  return aiefold::to_integers<To, false>(v, shift);
}

template <aiefold::Integer To = int32, unsigned N>
AIEFOLD_INLINE vector<To, N> to_fixed(const accum<accfloat, N> &acc, int shift = 0) {
  return to_fixed<To>(acc.to_vector(), shift);
}

// An int16 is the low half of the int32.
template <aiefold::OneOf<int16, int32> To = int32, unsigned N>
AIEFOLD_INLINE vector<To, N> to_fixed_floor(const vector<bfloat16, N> &v, int shift = 0) {
  return aiefold::to_integers<To, true>(v, shift);
}

template <typename T> AIEFOLD_INLINE auto to_vector(const auto &sums, int shift = 0) {
  return sums.template to_vector<T>(shift);
}

template <aiefold::AccumTag Tag, typename T, unsigned N>
AIEFOLD_INLINE auto from_vector(const vector<T, N> &v, int shift = 0) {
  return accum<Tag, N>(v, shift);
}

// For scalars AIE2P has instructions, and how they round is not published.
template <aiefold::Float To = float> To to_float(int value, int shift = 0) {
  if (!aiefold::is_aie2 && aiefold::OneOf<To, float> && double(float(value)) != value)
    aiefold::notice("aie::to_float of a scalar that needs rounding");
  return aiefold::fixed_to_float(value, shift);
}

template <aiefold::Integer To = int32> To to_fixed(float value, int shift = 0) {
  const To fixed = aiefold::float_to_fixed<To>(value, shift);
  if (!aiefold::is_aie2 && fixed != double(value) * aiefold::power_of_two(shift))
    aiefold::notice("aie::to_fixed of a scalar that needs rounding");
  return fixed;
}

} // namespace aie

// Peano takes any register of the right size for an operand, and keeps its bits.
AIEFOLD_INLINE auto bfloat16_to_int(const auto &v, int shift) {
  return aie::to_fixed_floor(aie::vector<bfloat16, 16>(v), shift);
}
template <typename R> AIEFOLD_INLINE auto to_v16bfloat16(const R &acc) {
  return aiefold::as_floats<16>(acc).template to_vector<bfloat16>();
}
template <typename R> AIEFOLD_INLINE auto to_v32bfloat16(const R &acc) {
  return aiefold::as_floats<32>(acc).template to_vector<bfloat16>();
}
template <typename Acc> AIEFOLD_INLINE auto srs(const Acc &acc) { return acc.template to_vector<bfloat16>(); }
template <unsigned N> AIEFOLD_INLINE auto ups(const aie::vector<bfloat16, N> &v) {
  return aie::accum<accfloat, N>(v, 0);
}

#define AIEFOLD_SRS(name, Ratio, Signed)                                                                               \
  template <aiefold::Accum Acc> AIEFOLD_INLINE auto name(const Acc &acc, int shift, int sign = Signed) {               \
    return aiefold::narrow<Ratio, Signed>(acc, shift, sign);                                                           \
  }
AIEFOLD_SRS(ssrs, 4, true)
AIEFOLD_SRS(ussrs, 4, false)
AIEFOLD_SRS(lsrs, 2, true)
AIEFOLD_SRS(ulsrs, 2, false)
#undef AIEFOLD_SRS

#define AIEFOLD_SRS_TO(N, T)                                                                                           \
  template <typename Tag>                                                                                              \
  AIEFOLD_INLINE auto srs_to_v##N##T(const aie::accum<Tag, N> &acc, int shift, int sign = aiefold::is_signed<T>) {     \
    return acc.template to_vector_sign<T>(sign, shift);                                                                \
  }
#define AIEFOLD_UPS(name, Tag, Lanes)                                                                                  \
  template <aiefold::Integer T, unsigned N> requires(N == Lanes)                                                       \
  AIEFOLD_INLINE auto name(const aie::vector<T, N> &v, int shift, int sign = aiefold::is_signed<T>) {                  \
    return aiefold::widen<Tag>(v, shift, sign);                                                                        \
  }
#define AIEFOLD_CONVERSIONS(N)                                                                                         \
  AIEFOLD_SRS_TO(N, int8) AIEFOLD_SRS_TO(N, int16) AIEFOLD_SRS_TO(N, int32)                                            \
  AIEFOLD_SRS_TO(N, uint8) AIEFOLD_SRS_TO(N, uint16) AIEFOLD_SRS_TO(N, uint32)                                         \
  AIEFOLD_UPS(ups_to_v##N##acc32, acc32, N) AIEFOLD_UPS(ups_to_v##N##acc64, acc64, N)                                  \
  template <typename T> AIEFOLD_INLINE auto ups_to_v##N##accfloat(const aie::vector<T, N> &v) { return ups(v); }
AIEFOLD_CONVERSIONS(8)
AIEFOLD_CONVERSIONS(16)
AIEFOLD_CONVERSIONS(32)
AIEFOLD_CONVERSIONS(64)
AIEFOLD_UPS(sups, acc32, N)
AIEFOLD_UPS(lups, acc64, N)
#undef AIEFOLD_CONVERSIONS
#undef AIEFOLD_UPS
#undef AIEFOLD_SRS_TO
