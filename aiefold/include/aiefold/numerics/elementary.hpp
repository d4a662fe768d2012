// Reciprocals, roots, tanh and exp2.
//
// AIE2 refines a first guess in software. These take the same steps, and so make the same errors. AIE2P has
// instructions, whose results are not published: these give the nearest number to the true one, and a notice.
#pragma once

#include "products.hpp"

namespace aiefold {

enum class Instruction { sqrt, inv, invsqrt, tanh, exp2 };

template <Instruction instruction> AIEFOLD_INLINE void notice_instruction() {
  constexpr const char *names[] = {"aie::sqrt", "aie::inv", "aie::invsqrt", "aie::tanh", "aie::exp2"};
  if constexpr (!is_aie2) notice(names[int(instruction)]);
}

template <Instruction instruction> AIEFOLD_INLINE float true_value(float x) {
  if constexpr (instruction == Instruction::sqrt) return __builtin_sqrtf(x);
  else if constexpr (instruction == Instruction::inv) return 1 / x;
  else if constexpr (instruction == Instruction::invsqrt)
    return is_aie2 ? 1 / __builtin_sqrtf(x) : float(1 / __builtin_sqrt(x));
  else if constexpr (instruction == Instruction::tanh) return __builtin_tanhf(x);
  else return __builtin_exp2f(x);
}

// tanh and exp2 give bfloat16 themselves. The others give a float, which the core's mode then rounds.
template <Instruction instruction, typename To, typename T, unsigned N>
AIEFOLD_UNCHECKED aie::vector<To, N> true_values(aie::vector<T, N> x) {
  notice_instruction<instruction>();
  const unsigned mode = instruction >= Instruction::tanh ? unsigned(rnd_conv_even) : rounding();
  aie::vector<To, N> out;
  for (unsigned i = 0; i < N; ++i) {
    if constexpr (OneOf<To, float>) out.lanes[i] = true_value<instruction>(x.lanes[i]);
    else out.lanes[i].bits = round_to_bfloat16(true_value<instruction>(x.lanes[i]), mode);
  }
  return out;
}

// Subtracting a float's bits from a constant negates its exponent, which is a first guess at the reciprocal.
template <typename T, unsigned N> AIEFOLD_UNCHECKED aie::vector<T, N> refined_inverse(aie::vector<T, N> x) {
  using Bits = integer<bits_of<T>, false>;
  constexpr T gain = 1.9395974f;
  aie::vector<T, N> guess;
  for (unsigned i = 0; i < N; ++i)
    guess.lanes[i] = same_bits<T>(Bits((0x7eb53567u >> (32 - bits_of<T>)) - same_bits<Bits>(x.lanes[i])));
  const aie::vector<T, N> correction = aie::add(aie::negmul(x, guess), 1.436142f);
  const aie::vector<T, N> negative = aie::negmul(aie::mul(correction, guess).template to_vector<T>(), gain);
  const aie::vector<T, N> newton = aie::mac(as_accum<aie::accum<accfloat, N>>(2.0f), negative, x);
  return aie::negmul(negative, newton);
}

template <typename T, unsigned N> AIEFOLD_UNCHECKED aie::vector<T, N> refined_inverse_root(aie::vector<T, N> x) {
  constexpr float gain = 0.703952253f;
  constexpr T rounded_gain = gain;
  aie::accum<accfloat, N> guess;
  const unsigned mode = rounding();
  for (unsigned i = 0; i < N; ++i)
    guess.lanes[i] = same_bits<float>(0x5f1ffff9u - shift_round(same_bits<int32>(float(x.lanes[i])), 1, mode));
  const aie::vector<T, N> root = guess, scaled = aie::mul(x, rounded_gain), square = aie::mul(root, root);
  const aie::vector<T, N> newton = aie::msc(as_accum<aie::accum<accfloat, N>>(gain * 2.38924456f), scaled, square);
  return aie::mul(root, newton);
}

} // namespace aiefold

namespace aie {

template <aiefold::Float T, unsigned N> AIEFOLD_INLINE vector<T, N> sqrt(const vector<T, N> &v) {
  return aiefold::true_values<aiefold::Instruction::sqrt, T>(v);
}

template <aiefold::Float T, unsigned N> AIEFOLD_INLINE vector<T, N> inv(const vector<T, N> &v) {
  if constexpr (aiefold::is_aie2) return aiefold::refined_inverse(v);
  else return aiefold::true_values<aiefold::Instruction::inv, T>(v);
}

template <aiefold::Float T, unsigned N> AIEFOLD_INLINE vector<T, N> invsqrt(const vector<T, N> &v) {
  if constexpr (aiefold::is_aie2) return aiefold::refined_inverse_root(v);
  else return aiefold::true_values<aiefold::Instruction::invsqrt, T>(v);
}

// A scalar bfloat16 goes through a vector. For a float, AIE2 calls the C library.
#define AIEFOLD_SCALAR_FUNCTION(name)                                                                                  \
  template <aiefold::Bfloat16 T> bfloat16 name(T x) { return name(aiefold::as_vector<8>(x)).get(0); }                  \
  template <std::same_as<float> T> float name(T x) {                                                                   \
    aiefold::notice_instruction<aiefold::Instruction::name>();                                                         \
    return aiefold::true_value<aiefold::Instruction::name>(x);                                                         \
  }
AIEFOLD_SCALAR_FUNCTION(sqrt)
AIEFOLD_SCALAR_FUNCTION(inv)
AIEFOLD_SCALAR_FUNCTION(invsqrt)
#undef AIEFOLD_SCALAR_FUNCTION

template <aiefold::Float T, unsigned N, typename Divisor>
AIEFOLD_INLINE accum<accfloat, N> div(const vector<T, N> &a, const Divisor &b) {
  return mul(a, inv(b));
}
template <std::same_as<float> T = float> float div(std::type_identity_t<T> a, std::type_identity_t<T> b) {
  return div(aiefold::as_vector<8>(a), b).lanes[0];
}

template <std::same_as<bfloat16> T = bfloat16, unsigned N> AIEFOLD_INLINE vector<T, N> tanh(const vector<float, N> &v) {
  static_assert(!aiefold::is_aie2 || aiefold::never<T>, "aie::tanh needs AIE2P (npu2)");
  return aiefold::true_values<aiefold::Instruction::tanh, T>(v);
}

template <std::same_as<bfloat16> T = bfloat16, unsigned N> AIEFOLD_INLINE vector<T, N> exp2(const vector<float, N> &v) {
  static_assert(!aiefold::is_aie2 || aiefold::never<T>, "aie::exp2 needs AIE2P (npu2)");
  return aiefold::true_values<aiefold::Instruction::exp2, T>(v);
}

} // namespace aie

#if __AIE_ARCH__ == 21
inline float inv(float x) { return aie::inv(x); }
inline float invsqrt(float x) { return aie::invsqrt(x); }
template <unsigned N> AIEFOLD_INLINE auto tanh(const aie::accum<accfloat, N> &acc) {
  return aie::tanh(acc.to_vector());
}
template <unsigned N> AIEFOLD_INLINE auto exp2(const aie::accum<accfloat, N> &acc) {
  return aie::exp2(acc.to_vector());
}
#endif
