// Intrinsics on the lanes of raw vectors.
#pragma once

#include "../api/compare.hpp"
#include "../api/elementwise.hpp"
#include "../api/scaling.hpp"
#include "types.hpp"

// An unqualified call would find these through its arguments; `::add(a, b)` does not.
using aie::add, aie::sub, aie::maxdiff, aie::min, aie::max, aie::concat, aie::pack, aie::unpack;
using aie::lt, aie::le, aie::gt, aie::ge, aie::eq;

template <aiefold::Register R> AIEFOLD_INLINE R neg(R r) {
  // Unlike aie::neg, it negates unsigned lanes too.
  if constexpr (aiefold::Integer<typename R::value_type>) return aie::sub(0, r);
  else return aie::neg(r);
}
template <aiefold::Vector V> AIEFOLD_INLINE V abs(V v) { return aie::abs(v); }
template <aiefold::Vector V> AIEFOLD_INLINE auto pack(V v, bool sign) { return v.pack_sign(sign); }
template <aiefold::Vector V> AIEFOLD_INLINE auto unpack(V v, bool sign) { return v.unpack_sign(sign); }

template <aiefold::Vector V> AIEFOLD_INLINE V band(V a, V b) { return aie::bit_and(a, b); }
template <aiefold::Vector V> AIEFOLD_INLINE V bor(V a, V b) { return aie::bit_or(a, b); }
template <aiefold::Vector V> AIEFOLD_INLINE V bxor(V a, V b) { return aie::bit_xor(a, b); }
template <aiefold::Vector V> AIEFOLD_INLINE V bneg(V v) { return aie::bit_not(v); }

template <aiefold::Vector V> AIEFOLD_INLINE auto ne(V a, V b) { return aie::neq(a, b); }
template <aiefold::Vector V> AIEFOLD_INLINE auto ltz(V v) { return aie::lt(v, V{}); }
template <aiefold::Vector V> AIEFOLD_INLINE auto gtz(V v) { return aie::gt(v, V{}); }
template <aiefold::Integer T, unsigned N> AIEFOLD_INLINE auto eqz(aie::vector<T, N> v) { return aie::eq(v, 0); }

template <aiefold::Vector V> AIEFOLD_INLINE V sel(V a, V b, unsigned long long from_b) {
  return aie::select(a, b, aie::mask<V::size()>::from_uint64(from_b));
}
template <aiefold::Vector V> AIEFOLD_INLINE V addsub(V a, V b, unsigned long long subtracts) {
  return sel(aie::add(a, b), aie::sub(a, b), subtracts);
}

// Each also leaves its comparison in the last argument.
#define AIEFOLD_WITH_COMPARISON(operation, comparison)                                                                 \
  template <aiefold::Vector V, std::unsigned_integral Bits>                                                            \
  AIEFOLD_INLINE V operation##_##comparison(V a, V b, Bits &bits) {                                                    \
    bits = aie::comparison(a, b);                                                                                      \
    return aie::operation(a, b);                                                                                       \
  }
AIEFOLD_WITH_COMPARISON(max, lt)
AIEFOLD_WITH_COMPARISON(min, ge)
AIEFOLD_WITH_COMPARISON(sub, lt)
AIEFOLD_WITH_COMPARISON(sub, ge)
AIEFOLD_WITH_COMPARISON(maxdiff, lt)
#undef AIEFOLD_WITH_COMPARISON

template <aiefold::Vector V> AIEFOLD_INLINE auto ext_elem(const V &v, int i) { return v.get(i); }
template <aiefold::Vector V> AIEFOLD_INLINE auto extract_elem(const V &v, int i) { return v.get(i); }
template <aiefold::Vector V> AIEFOLD_INLINE V broadcast_elem(V v, int i) { return aiefold::repeated<V>(v.get(i)); }
template <aiefold::Vector V> AIEFOLD_INLINE V upd_elem(V v, int i, typename V::value_type value) {
  v.set(value, i);
  return v;
}

template <aiefold::Register R, aiefold::Register Part> AIEFOLD_INLINE R insert(R whole, int index, const Part &part) {
  return whole.insert(index, part);
}
// A 64-bit integer would fill several lanes.
template <aiefold::Vector V, aiefold::ScalarFor<V> S> requires(sizeof(S) < 8)
AIEFOLD_INLINE V insert(V v, int i, S value) { return upd_elem(v, i, value); }
