// Comparisons, and what chooses lanes by them.
#pragma once

#include "operands.hpp"

namespace aiefold {

// The lanes in a type that the host compares: floats as in IEEE 754. What the hardware makes of NaN is not published.
template <typename T, unsigned N> AIEFOLD_INLINE auto comparable(aie::vector<T, N> v) {
  if constexpr (Float<T>) {
    const auto bits = bits_in_lanes(v);
    const auto wide = aie::vector<uint32, N>::generate(
        [&](unsigned i) { return uint32(bits.lane(i)) << (32 - bits_of<T>); });
    uint32 nans = 0;
    for (unsigned i = 0; i < N; ++i) nans |= (wide.lane(i) & 0x7fffffff) > 0x7f800000;
    if (nans) [[unlikely]] notice("a vector comparison with NaN");
    return aie::vector<float, N>(wide);
  } else {
    return v;
  }
}

// A byte of 0 or 1 for each lane.
template <typename A, typename B, typename F> AIEFOLD_INLINE auto compare(A a, B b, F f) {
  using V = vector_of<A, B>;
  return zip<aie::vector<uint8, V::size()>>(comparable(as_vector<V>(a)), comparable(as_vector<V>(b)), f);
}

// Unlike a comparison, the hardware's minimum and maximum put -0 below +0.
template <typename T> AIEFOLD_INLINE bool below(T x, T y) {
  if constexpr (Float<T>) return (x < y) | ((x == y) & (__builtin_bit_cast(int32, x) < 0));
  else return x < y;
}

template <typename A, typename B, unsigned N> AIEFOLD_INLINE auto blend(A a, B b, aie::vector<uint8, N> takes_b) {
  using V = vector_of<A, B>;
  static_assert(V::size() == N, "aie::select: the mask must have a bit for each lane");
  const auto x = bits_in_lanes(as_vector<V>(a)), y = bits_in_lanes(as_vector<V>(b));
  return V(x.generate([&](unsigned i) { return x.lane(i) ^ ((x.lane(i) ^ y.lane(i)) & -(takes_b.lane(i) != 0)); }));
}

} // namespace aiefold

namespace aie {

#define AIEFOLD_COMPARISON(name, op)                                                                                   \
  template <typename A, typename B> requires aiefold::Operands<A, B> AIEFOLD_INLINE auto name(A a, B b) {              \
    const auto flags = aiefold::compare(a, b, [](auto x, auto y) { return x op y; });                                  \
    return mask<decltype(flags)::size()>::from_flags(flags);                                                           \
  }
AIEFOLD_COMPARISON(lt, <)
AIEFOLD_COMPARISON(le, <=)
AIEFOLD_COMPARISON(gt, >)
AIEFOLD_COMPARISON(ge, >=)
AIEFOLD_COMPARISON(eq, ==)
AIEFOLD_COMPARISON(neq, !=)
#undef AIEFOLD_COMPARISON

template <typename A, typename B> requires aiefold::Operands<A, B> AIEFOLD_INLINE bool equal(A a, B b) {
  return eq(a, b).full();
}

template <typename A, typename B> requires aiefold::Operands<A, B> AIEFOLD_INLINE bool not_equal(A a, B b) {
  return !equal(a, b);
}

// A lane of b where the bit is set, else of a.
template <typename A, typename B, unsigned N> requires aiefold::Operands<A, B>
AIEFOLD_INLINE auto select(A a, B b, mask<N> m) { return aiefold::blend(a, b, m.to_flags()); }

template <aiefold::Element T, unsigned N> AIEFOLD_INLINE vector<T, N> select(T a, T b, mask<N> m) {
  return select(broadcast<T, N>(a), b, m);
}

template <typename A, typename B> requires aiefold::Operands<A, B> AIEFOLD_INLINE auto max(A a, B b) {
  return aiefold::blend(a, b, aiefold::compare(a, b, [](auto x, auto y) { return aiefold::below(x, y); }));
}

template <typename A, typename B> requires aiefold::Operands<A, B> AIEFOLD_INLINE auto min(A a, B b) {
  return aiefold::blend(a, b, aiefold::compare(a, b, [](auto x, auto y) { return aiefold::below(y, x); }));
}

template <aiefold::Element T> constexpr T max(T a, std::type_identity_t<T> b) { return a < b ? b : a; }
template <aiefold::Element T> constexpr T min(T a, std::type_identity_t<T> b) { return b < a ? b : a; }

// Each also tells which lanes came from b.
template <aiefold::Vector V> AIEFOLD_INLINE auto max_cmp(V a, V b) { return std::tuple(max(a, b), lt(a, b)); }
template <aiefold::Vector V> AIEFOLD_INLINE auto min_cmp(V a, V b) { return std::tuple(min(a, b), ge(a, b)); }

template <aiefold::Vector V, typename Low, typename High> AIEFOLD_INLINE V clamp(V v, Low low, High high) {
  return min(max(v, low), high);
}

} // namespace aie
