// Integer operations that pass through an accumulator, and so saturate by the core's mode.
#pragma once

#include "operands.hpp"
#include "tile.hpp"

namespace aiefold {

template <Integer T, unsigned N> using accum_for = aie::accum<std::conditional_t<bits_of<T> == 32, acc64, acc32>, N>;

template <typename A, typename B> AIEFOLD_INLINE auto saturating_sum(A a, int sign, B b) {
  using V = vector_of<A, B>;
  const V x = as_vector<V>(a), y = as_vector<V>(b);
  accum_for<typename V::value_type, V::size()> sum;
  for (unsigned i = 0; i < V::size(); ++i) sum.lanes[i] = int64(x.lane(i)) + sign * int64(y.lane(i));
  return sum.template to_vector<typename V::value_type>();
}

} // namespace aiefold

namespace aie {

template <aiefold::Element T, unsigned N> template <typename To>
AIEFOLD_INLINE vector<To, N> vector<T, N>::pack() const {
  static_assert(aiefold::Integer<T> && aiefold::bits_of<To> < lane_bits, "pack needs integers, and a narrower type");
  return aiefold::accum_for<T, N>(*this, 0).template to_vector<To>();
}

template <aiefold::Element T, unsigned N>
template <typename To>
AIEFOLD_INLINE vector<To, N> vector<T, N>::pack_sign(bool sign) const {
  aiefold::accum_for<T, N> wide;
  wide.from_vector_sign(*this, sign);
  return wide.template to_vector_sign<To>(sign);
}

template <aiefold::Vector V> AIEFOLD_INLINE auto pack(V v) { return v.pack(); }
template <aiefold::Vector V> AIEFOLD_INLINE auto unpack(V v) { return v.unpack(); }

template <aiefold::Integer T, unsigned N> AIEFOLD_INLINE vector<T, N> upshift(vector<T, N> v, unsigned shift) {
  return aiefold::accum_for<T, N>(v, shift).template to_vector<T>();
}

// It floors in any mode, since the aie_api of mlir-aie 1.4.
template <aiefold::Integer T, unsigned N> AIEFOLD_INLINE vector<T, N> downshift(vector<T, N> v, unsigned shift) {
  const scoped_mode flooring(rounding_mode::floor);
  return aiefold::accum_for<T, N>(v, 0).template to_vector<T>(shift);
}

template <aiefold::Integer T, unsigned N>
AIEFOLD_INLINE vector<T, N> logical_downshift(vector<T, N> v, unsigned shift) {
  return vector<T, N>(downshift(aiefold::bits_in_lanes(v), shift));
}

// Despite their names, these wrap unless the core's mode is to saturate.
template <typename A, typename B> requires aiefold::IntegerOperands<A, B> AIEFOLD_INLINE auto saturating_add(A a, B b) {
  return aiefold::saturating_sum(a, 1, b);
}

template <typename A, typename B> requires aiefold::IntegerOperands<A, B> AIEFOLD_INLINE auto saturating_sub(A a, B b) {
  return aiefold::saturating_sum(a, -1, b);
}

} // namespace aie
