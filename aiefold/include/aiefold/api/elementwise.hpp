// Arithmetic on integer lanes, which wraps whatever the saturation mode, and operations on bits.
#pragma once

#include "operands.hpp"

namespace aie {

template <typename A, typename B> requires aiefold::IntegerOperands<A, B> AIEFOLD_INLINE auto add(A a, B b) {
  return aiefold::zip(a, b, [](auto x, auto y) { return uint32(x) + uint32(y); });
}

template <typename A, typename B> requires aiefold::IntegerOperands<A, B> AIEFOLD_INLINE auto sub(A a, B b) {
  return aiefold::zip(a, b, [](auto x, auto y) { return uint32(x) - uint32(y); });
}

// aie_api leaves an unsigned vector as it is.
template <aiefold::Integer T, unsigned N> AIEFOLD_INLINE vector<T, N> neg(vector<T, N> v) {
  return aiefold::is_signed<T> ? sub(0, v) : v;
}

template <typename T, unsigned N> AIEFOLD_INLINE vector<T, N> abs(vector<T, N> v) {
  if constexpr (aiefold::Float<T>) {
    const auto bits = aiefold::bits_in_lanes(v);
    return vector<T, N>(bits.generate([&](unsigned i) { return bits.lane(i) & ~(1u << (aiefold::bits_of<T> - 1)); }));
  } else {
    return vector<T, N>::generate([&](unsigned i) { return v.lane(i) < 0 ? -uint32(v.lane(i)) : uint32(v.lane(i)); });
  }
}

template <typename A, typename B> requires aiefold::IntegerOperands<A, B> AIEFOLD_INLINE auto maxdiff(A a, B b) {
  return aiefold::zip(a, b, [](auto x, auto y) { return x > y ? uint32(x) - uint32(y) : 0; });
}

template <typename A, typename B> requires aiefold::Operands<A, B> AIEFOLD_INLINE auto bit_and(A a, B b) {
  return aiefold::zip_bytes(a, b, [](uint8 x, uint8 y) { return x & y; });
}

template <typename A, typename B> requires aiefold::Operands<A, B> AIEFOLD_INLINE auto bit_or(A a, B b) {
  return aiefold::zip_bytes(a, b, [](uint8 x, uint8 y) { return x | y; });
}

template <typename A, typename B> requires aiefold::Operands<A, B> AIEFOLD_INLINE auto bit_xor(A a, B b) {
  return aiefold::zip_bytes(a, b, [](uint8 x, uint8 y) { return x ^ y; });
}

template <aiefold::Vector V> AIEFOLD_INLINE V bit_not(V v) {
  return aiefold::zip_bytes(v, v, [](uint8 x, uint8) { return ~x; });
}

// On scalars, for code that serves both.
template <aiefold::Integer T> constexpr T add(T a, std::type_identity_t<T> b) { return uint32(a) + uint32(b); }
template <aiefold::Integer T> constexpr T sub(T a, std::type_identity_t<T> b) { return uint32(a) - uint32(b); }
template <aiefold::Element T> constexpr T neg(T a) {
  if constexpr (aiefold::Float<T>) return -a;
  else return aiefold::is_signed<T> ? -uint32(a) : uint32(a);
}
template <aiefold::Element T> constexpr T abs(T a) {
  if constexpr (aiefold::Float<T>) return __builtin_signbit(float(a)) ? -a : a;
  else return a < 0 ? -uint32(a) : uint32(a);
}

} // namespace aie
