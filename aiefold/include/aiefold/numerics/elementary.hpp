// Reciprocals, roots, tanh and exp2.
//
// Where the API refines a first guess in software, these take the same steps, and so make the same errors. Where it has an
// instruction whose result is not published, they give the nearest number to the true one, and a notice.
#pragma once

#include "products.hpp"

namespace aiefold {

template <typename T, unsigned N, typename F> AIEFOLD_UNCHECKED aie::vector<T, N> each_nearest(aie::accum<accfloat, N> x, F function) {
  aie::vector<T, N> out;
  for (unsigned i = 0; i < N; ++i) {
    const float exact = float(function(double(x.lanes[i])));
    if constexpr (OneOf<T, float>) out.lanes[i] = exact;
    else out.lanes[i].bits = round_to_bfloat16(exact, rnd_conv_even);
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

template <typename T> concept FloatScalar = OneOf<T, float> || Bfloat16<T>;

} // namespace aiefold

namespace aie {

template <aiefold::FloatScalar T> auto sqrt(T x) {
  if constexpr (!aiefold::is_aie2) aiefold::notice("aie::sqrt");
  return std::conditional_t<aiefold::Bfloat16<T>, bfloat16, float>(__builtin_sqrtf(x));
}

template <aiefold::FloatScalar T> auto inv(T x) {
  if constexpr (aiefold::Bfloat16<T>) {
    return aiefold::refined_inverse(aiefold::as_vector<8>(x)).get(0);
  } else {
    if constexpr (!aiefold::is_aie2) aiefold::notice("aie::inv of a float");
    return 1 / x;
  }
}

template <aiefold::FloatScalar T> auto invsqrt(T x) {
  if constexpr (aiefold::Bfloat16<T>) {
    return aiefold::refined_inverse_root(aiefold::as_vector<8>(x)).get(0);
  } else {
    if constexpr (!aiefold::is_aie2) aiefold::notice("aie::invsqrt of a float");
    return 1 / __builtin_sqrtf(x);
  }
}

template <aiefold::Float T, unsigned N> vector<T, N> sqrt(const vector<T, N> &v) {
  return vector<T, N>::generate([&](unsigned i) { return sqrt(v.get(i)); });
}

template <aiefold::Float T, unsigned N> AIEFOLD_INLINE vector<T, N> inv(const vector<T, N> &v) {
  if constexpr (aiefold::is_aie2 || aiefold::Bfloat16<T>) return aiefold::refined_inverse(v);
  else return vector<T, N>::generate([&](unsigned i) { return inv(v.get(i)); });
}

template <aiefold::Float T, unsigned N> AIEFOLD_INLINE vector<T, N> invsqrt(const vector<T, N> &v) {
  if constexpr (aiefold::is_aie2 || aiefold::Bfloat16<T>) return aiefold::refined_inverse_root(v);
  else return vector<T, N>::generate([&](unsigned i) { return invsqrt(v.get(i)); });
}

template <aiefold::Float T, unsigned N, typename Divisor> AIEFOLD_INLINE accum<accfloat, N> div(const vector<T, N> &a, const Divisor &b) {
  return mul(a, inv(b));
}
template <std::same_as<float> T = float> float div(std::type_identity_t<T> a, std::type_identity_t<T> b) {
  return div(aiefold::as_vector<8>(a), b).lanes[0];
}

template <std::same_as<bfloat16> T = bfloat16, unsigned N> AIEFOLD_INLINE vector<T, N> tanh(const vector<float, N> &v) {
  static_assert(!aiefold::is_aie2 || aiefold::never<T>, "aie::tanh needs AIE2P (npu2)");
  aiefold::notice("aie::tanh");
  return aiefold::each_nearest<T>(accum<accfloat, N>(v, 0), [](double x) { return __builtin_tanh(x); });
}

template <std::same_as<bfloat16> T = bfloat16, unsigned N> AIEFOLD_INLINE vector<T, N> exp2(const vector<float, N> &v) {
  static_assert(!aiefold::is_aie2 || aiefold::never<T>, "aie::exp2 needs AIE2P (npu2)");
  aiefold::notice("aie::exp2");
  return aiefold::each_nearest<T>(accum<accfloat, N>(v, 0), [](double x) { return __builtin_exp2(x); });
}

} // namespace aie

#if __AIE_ARCH__ == 21
template <unsigned N> AIEFOLD_INLINE auto tanh(const aie::accum<accfloat, N> &acc) { return aie::tanh(acc.to_vector()); }
template <unsigned N> AIEFOLD_INLINE auto exp2(const aie::accum<accfloat, N> &acc) { return aie::exp2(acc.to_vector()); }
#endif
