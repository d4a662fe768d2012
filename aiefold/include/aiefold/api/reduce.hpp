// From the lanes of a vector to one value. Sums of floats round, and so are in numerics/.
#pragma once

#include "compare.hpp"

namespace aiefold {

template <typename T, unsigned N, typename F> [[gnu::flatten]] AIEFOLD_INLINE T fold(aie::vector<T, N> v, F f) {
  T result = v.lane(0);
  for (unsigned i = 1; i < N; ++i) result = f(result, v.lane(i));
  return result;
}

} // namespace aiefold

namespace aie {

// The sum has the type of the lanes, and wraps.
template <aiefold::Integer T, unsigned N> AIEFOLD_INLINE T reduce_add(vector<T, N> v) {
  return aiefold::fold(v, [](T x, T y) { return uint32(x) + uint32(y); });
}

template <typename T, unsigned N> AIEFOLD_INLINE T reduce_max(vector<T, N> v) {
  aiefold::notice_nan(v);
  return aiefold::fold(v, [](T x, T y) { return max(x, y); });
}

template <typename T, unsigned N> AIEFOLD_INLINE T reduce_min(vector<T, N> v) {
  aiefold::notice_nan(v);
  return aiefold::fold(v, [](T x, T y) { return min(x, y); });
}

// Lane i is the sum of vector i.
template <aiefold::Vector V, std::same_as<V>... Rest> AIEFOLD_INLINE V reduce_add_v(V first, Rest... rest) {
  return V(reduce_add(first), reduce_add(rest)...);
}

} // namespace aie
