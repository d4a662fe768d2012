// The two operands of an operation on lanes: vectors of one type, or a vector and a scalar for all its lanes.
#pragma once

#include "building.hpp"
#include "mask.hpp"

namespace aiefold {

template <typename S, typename V>
concept ScalarFor = Vector<V> && !Register<S> && std::is_convertible_v<S, typename V::value_type>;
template <typename A, typename B>
concept Operands = (Vector<A> && std::is_same_v<A, B>) || ScalarFor<A, B> || ScalarFor<B, A>;

template <typename A, typename B> using vector_of = std::conditional_t<Vector<A>, A, B>;
template <typename A, typename B> concept IntegerOperands = Operands<A, B> && vector_of<A, B>::is_integral();

template <Vector V, typename A> AIEFOLD_INLINE V as_vector(A operand) {
  if constexpr (Vector<A>) return operand;
  else return aie::broadcast<typename V::value_type, V::size()>(operand);
}

template <typename T, unsigned N> AIEFOLD_INLINE auto bits_in_lanes(aie::vector<T, N> v) {
  return aie::vector_cast<integer<bits_of<T>, false>>(v);
}

// The vector whose lanes are f of those of a and b.
template <typename Out = void, typename A, typename B, typename F> AIEFOLD_INLINE auto zip(A a, B b, F f) {
  using V = vector_of<A, B>;
  const V x = as_vector<V>(a), y = as_vector<V>(b);
  return std::conditional_t<std::is_void_v<Out>, V, Out>::generate([&](unsigned i) { return f(x.lane(i), y.lane(i)); });
}

// The same on bytes, whatever the type of the lanes.
template <typename A, typename B, typename F> AIEFOLD_INLINE auto zip_bytes(A a, B b, F f) {
  using V = vector_of<A, B>;
  return V(zip(aie::vector_cast<uint8>(as_vector<V>(a)), aie::vector_cast<uint8>(as_vector<V>(b)), f));
}

} // namespace aiefold
