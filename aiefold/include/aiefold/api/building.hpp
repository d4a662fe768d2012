// Vectors made of scalars and of other vectors.
#pragma once

#include "../numerics.hpp"

namespace aie {

template <aiefold::Element T, unsigned N = native_vector_length_v<T>> AIEFOLD_INLINE vector<T, N> zeros() { return {}; }

template <typename E, unsigned N = 0> AIEFOLD_INLINE auto broadcast(E value) {
  using T = std::conditional_t<aiefold::Bfloat16<E>, bfloat16, E>;
  return vector<T, N ? N : native_vector_length_v<T>>::generate([lane = T(value)](unsigned) { return lane; });
}

// Part `part` of v, which has M lanes, again and again.
template <unsigned M, typename T, unsigned N = native_vector_length_v<T>, unsigned From>
AIEFOLD_INLINE vector<T, N> broadcast_vector(const vector<T, From> &v, unsigned part) {
  return v.template extract<M>(part).template grow_replicate<N>();
}

template <typename T, unsigned N, std::same_as<vector<T, N>>... Rest>
AIEFOLD_INLINE auto concat(const vector<T, N> &first, const Rest &...rest) {
  auto out = first.template grow<N * (1 + sizeof...(Rest))>();
  unsigned part = 0;
  (out.insert(++part, rest), ...);
  return out;
}

template <aiefold::Element To, aiefold::Register R> AIEFOLD_INLINE auto vector_cast(const R &from) {
  return vector<To, R::bits() / aiefold::bits_of<To>>(from);
}

template <aiefold::AccumTag To, aiefold::Register R> AIEFOLD_INLINE auto vector_cast(const R &from) {
  return __builtin_bit_cast(accum<To, sizeof from / sizeof(typename To::lane)>, from);
}

} // namespace aie
