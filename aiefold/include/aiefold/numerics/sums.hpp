// Sums and differences of accumulators and of floating-point vectors, which pass through one.
#pragma once

#include "accum.hpp"
#include "float_unit.hpp"

namespace aiefold {

template <typename T> concept Accum = requires { requires AccumTag<typename T::value_type>; };

template <typename T> concept FloatScalar = OneOf<T, float> || Bfloat16<T>;
template <typename T> AIEFOLD_INLINE std::conditional_t<Bfloat16<T>, bfloat16, T> stored(T value) { return value; }

// A scalar operand stands for a vector that has it in each lane.
template <unsigned N, typename T> AIEFOLD_INLINE aie::vector<T, N> as_vector(const aie::vector<T, N> &v) { return v; }
template <unsigned N, typename T> requires Element<T> || Bfloat16<T> AIEFOLD_INLINE auto as_vector(T value) {
  aie::vector<decltype(stored(value)), N> out;
  if constexpr (Nibble<T>) __builtin_memset(out.lanes, value.bits * 17, sizeof out);
  else for (unsigned i = 0; i < N; ++i) out.lanes[i] = value;
  return out;
}

template <typename Lane> AIEFOLD_INLINE Lane add_lanes(Lane a, Lane b, bool subtract = false) {
  if constexpr (Float<Lane>) return add_floats(a, subtract ? -b : b);
  else return Lane(subtract ? uint64(a) - uint64(b) : uint64(a) + uint64(b));
}

template <bool subtract, typename Tag, unsigned N>
AIEFOLD_UNCHECKED aie::accum<Tag, N> add_accums(aie::accum<Tag, N> a, aie::accum<Tag, N> b) {
  aie::accum<Tag, N> out;
  for (unsigned i = 0; i < N; ++i) out.lanes[i] = add_lanes(a.lanes[i], b.lanes[i], subtract);
  return out;
}

template <typename Acc, typename T> AIEFOLD_INLINE Acc as_accum(const T &operand) {
  if constexpr (Accum<T>) return operand;
  else return Acc(as_vector<Acc::size()>(operand), 0);
}

template <bool subtract, typename T, unsigned N>
AIEFOLD_UNCHECKED aie::vector<T, N> add_float_vectors(aie::vector<T, N> a, aie::vector<T, N> b) {
  aie::accum<accfloat, N> sum;
  for (unsigned i = 0; i < N; ++i) sum.lanes[i] = add_lanes<float>(a.lanes[i], b.lanes[i], subtract);
  return sum.template to_vector<T>();
}

// The upper half of what is left goes onto the lower.
template <typename T, unsigned N> AIEFOLD_UNCHECKED T reduce_floats(aie::vector<T, N> v) {
  float lanes[N];
  unsigned left = N;
  for (unsigned i = 0; i < N; ++i) lanes[i] = v.lanes[i];
  if constexpr (is_aie2 && OneOf<T, bfloat16>) {
    // A matrix product with ones adds each 8 lanes.
    float rows[4] = {};
    for (unsigned i = 0; i < N; i += 8)
      rows[i / 8 % 4] = sum_products(Term(rows[i / 8 % 4]), Term(lanes[i]), Term(lanes[i + 1]), Term(lanes[i + 2]),
                                     Term(lanes[i + 3]), Term(lanes[i + 4]), Term(lanes[i + 5]), Term(lanes[i + 6]),
                                     Term(lanes[i + 7]));
    left = N < 32 ? N / 8 : 4;
    __builtin_memcpy(lanes, rows, sizeof rows);
  }
  while (left /= 2)
    for (unsigned i = 0; i < left; ++i) lanes[i] = add_floats(lanes[i], lanes[left + i]);
  if constexpr (OneOf<T, float>) return lanes[0];
  else return bfloat16::from_bits(round_to_bfloat16(lanes[0], rounding()));
}

} // namespace aiefold

namespace aie {

#define AIEFOLD_SUM(name, op, subtract)                                                                                \
  template <typename Tag, unsigned N, typename T>                                                                      \
  AIEFOLD_INLINE accum<Tag, N> name(const accum<Tag, N> &acc, const T &operand) {                                      \
    return aiefold::add_accums<subtract>(acc, aiefold::as_accum<accum<Tag, N>>(operand));                              \
  }                                                                                                                    \
  template <aiefold::Float T, unsigned N>                                                                              \
  AIEFOLD_INLINE vector<T, N> name(const vector<T, N> &a, const vector<T, N> &b) {                                     \
    return aiefold::add_float_vectors<subtract>(a, b);                                                                 \
  }                                                                                                                    \
  template <aiefold::Float T, unsigned N>                                                                              \
  AIEFOLD_INLINE vector<T, N> name(const vector<T, N> &a, std::type_identity_t<T> b) {                                 \
    return name(a, aiefold::as_vector<N>(b));                                                                          \
  }                                                                                                                    \
  template <aiefold::Float T, unsigned N>                                                                              \
  AIEFOLD_INLINE vector<T, N> name(std::type_identity_t<T> a, const vector<T, N> &b) {                                 \
    return name(aiefold::as_vector<N>(a), b);                                                                          \
  }                                                                                                                    \
  template <aiefold::FloatScalar A, aiefold::FloatScalar B> AIEFOLD_INLINE auto name(A a, B b) {                       \
    return aiefold::stored(a op b);                                                                                    \
  }
AIEFOLD_SUM(add, +, false)
AIEFOLD_SUM(sub, -, true)
#undef AIEFOLD_SUM

template <aiefold::Float T, unsigned N> AIEFOLD_UNCHECKED vector<T, N> neg(vector<T, N> v) {
  for (T &lane : v.lanes) lane = -lane;
  return v;
}
template <typename Tag, unsigned N> AIEFOLD_INLINE accum<Tag, N> neg(const accum<Tag, N> &acc) {
  return sub(accum<Tag, N>{}, acc);
}

template <aiefold::Float T, unsigned N> AIEFOLD_INLINE T reduce_add(const vector<T, N> &v) {
  return aiefold::reduce_floats(v);
}
template <aiefold::Float T, unsigned N> AIEFOLD_INLINE T reduce_add(const accum<accfloat, N> &acc) {
  if constexpr (aiefold::is_aie2) return reduce_add(acc.template to_vector<T>());
  else return reduce_add(acc.to_vector());
}

} // namespace aie
