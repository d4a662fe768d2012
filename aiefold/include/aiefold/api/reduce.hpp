// From the lanes of a vector to one value. Sums of floats round, and so are in numerics/.
#pragma once

#include "compare.hpp"
#include "elementwise.hpp"

namespace aiefold {

// Combines the two halves until one lane is left, as the hardware does.
template <typename T, unsigned N, typename F> [[gnu::flatten]] AIEFOLD_INLINE T fold(aie::vector<T, N> v, F f) {
  if constexpr (Nibble<T>) return fold(v.unpack(), f);
  else if constexpr (N == 1) return v.lane(0);
  else return fold(f(v.template extract<N / 2>(0), v.template extract<N / 2>(1)), f);
}

} // namespace aiefold

namespace aie {

// The sum has the type of the lanes, and wraps.
template <aiefold::Integer T, unsigned N> AIEFOLD_INLINE T reduce_add(vector<T, N> v) {
  return aiefold::fold(v, [](auto low, auto high) { return add(low, high); });
}

template <typename T, unsigned N> AIEFOLD_INLINE T reduce_max(vector<T, N> v) {
  return aiefold::fold(v, [](auto low, auto high) { return max(low, high); });
}

template <typename T, unsigned N> AIEFOLD_INLINE T reduce_min(vector<T, N> v) {
  return aiefold::fold(v, [](auto low, auto high) { return min(low, high); });
}

// Lane i is the sum of vector i.
template <aiefold::Vector V, std::same_as<V>... Rest> AIEFOLD_INLINE V reduce_add_v(V first, Rest... rest) {
  return V(reduce_add(first), reduce_add(rest)...);
}

} // namespace aie
