// Comparisons, and what chooses lanes by them.
#pragma once

#include "operands.hpp"

namespace aiefold {

// Floats compare as in IEEE 754. What the hardware makes of a NaN is not published.
template <typename T, unsigned N> AIEFOLD_INLINE void notice_nan(aie::vector<T, N> v) {
  if constexpr (Float<T>) {
    unsigned nans = 0;
    for (unsigned i = 0; i < N; ++i) nans += __builtin_isnan(float(v.lane(i))) != 0;
    if (nans) [[unlikely]] notice("a vector comparison with NaN");
  }
}

template <bool GivesMask, typename A, typename B, typename F> AIEFOLD_INLINE auto compare(A a, B b, F f) {
  using V = vector_of<A, B>;
  const V x = as_vector<V>(a), y = as_vector<V>(b);
  notice_nan(x), notice_nan(y);
  return zip<std::conditional_t<GivesMask, aie::mask<V::size()>, V>>(x, y, f);
}

} // namespace aiefold

namespace aie {

#define AIEFOLD_COMPARISON(name, op)                                                                                   \
  template <typename A, typename B> requires aiefold::Operands<A, B> AIEFOLD_INLINE auto name(A a, B b) {              \
    return aiefold::compare<true>(a, b, [](auto x, auto y) { return x op y; });                                        \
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
AIEFOLD_INLINE auto select(A a, B b, mask<N> m) {
  using V = aiefold::vector_of<A, B>;
  static_assert(V::size() == N, "aie::select: the mask must have a bit for each lane");
  const V x = aiefold::as_vector<V>(a), y = aiefold::as_vector<V>(b);
  return V::generate([&](unsigned i) { return m.test(i) ? y.lane(i) : x.lane(i); });
}

template <aiefold::Element T, unsigned N> AIEFOLD_INLINE vector<T, N> select(T a, T b, mask<N> m) {
  return select(broadcast<T, N>(a), b, m);
}

template <typename A, typename B> requires aiefold::Operands<A, B> AIEFOLD_INLINE auto max(A a, B b) {
  return aiefold::compare<false>(a, b, [](auto x, auto y) { return x < y ? y : x; });
}

template <typename A, typename B> requires aiefold::Operands<A, B> AIEFOLD_INLINE auto min(A a, B b) {
  return aiefold::compare<false>(a, b, [](auto x, auto y) { return x >= y ? y : x; });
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
