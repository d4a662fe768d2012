// The raw vector types, such as v32int16, and the intrinsics that carry a type in their name.
//
// A raw type is the aie::vector of its lanes. The intrinsics are templates so that unused ones cost no time to compile.
#pragma once

#include "../api/building.hpp"

// Calls X(lanes, type) for each raw vector type.
#define AIEFOLD_SIZES(X, T) X(2, T) X(4, T) X(8, T) X(16, T) X(32, T) X(64, T) X(128, T) X(256, T)
#define AIEFOLD_RAW_VECTORS(X)                                                                                         \
  AIEFOLD_SIZES(X, int4) AIEFOLD_SIZES(X, int8) AIEFOLD_SIZES(X, int16) AIEFOLD_SIZES(X, int32)                        \
  AIEFOLD_SIZES(X, uint4) AIEFOLD_SIZES(X, uint8) AIEFOLD_SIZES(X, uint16) AIEFOLD_SIZES(X, uint32)                    \
  AIEFOLD_SIZES(X, bfloat16) AIEFOLD_SIZES(X, float)

namespace aiefold {

// A scalar in every lane, or a short vector in every part.
template <Vector V, typename S> AIEFOLD_INLINE V repeated(S value) {
  if constexpr (Vector<S>) return value.template grow_replicate<V::size()>();
  else return aie::broadcast<typename V::value_type, V::size()>(value);
}

} // namespace aiefold

#define AIEFOLD_RAW_TYPE(N, T)                                                                                         \
  using v##N##T = aie::vector<T, N>;                                                                                   \
  template <typename V = v##N##T> AIEFOLD_INLINE V undef_v##N##T() { return {}; }                                      \
  template <typename V = v##N##T> AIEFOLD_INLINE V broadcast_zero_to_v##N##T() { return {}; }                          \
  template <typename V = v##N##T> AIEFOLD_INLINE V broadcast_one_to_v##N##T() { return aiefold::repeated<V>(1); }      \
  template <typename S, typename V = v##N##T> AIEFOLD_INLINE V broadcast_to_v##N##T(S value) {                         \
    return aiefold::repeated<V>(value);                                                                                \
  }                                                                                                                    \
  template <aiefold::Register R> AIEFOLD_INLINE auto extract_v##N##T(const R &whole, int part) {                       \
    return aie::vector_cast<T>(whole).template extract<N>(part);                                                       \
  }                                                                                                                    \
  template <aiefold::Register R> AIEFOLD_INLINE auto set_v##N##T(int part, const R &piece) {                           \
    return aie::vector_cast<T>(piece).template grow<N>(part);                                                          \
  }
AIEFOLD_RAW_VECTORS(AIEFOLD_RAW_TYPE)
#undef AIEFOLD_RAW_TYPE

#define AIEFOLD_RAW_BROADCAST(suffix, T)                                                                               \
  template <typename S, typename V = aie::vector<T>> AIEFOLD_INLINE V broadcast_##suffix(S value) {                    \
    return aiefold::repeated<V>(value);                                                                                \
  }                                                                                                                    \
  template <typename V = aie::vector<T>> AIEFOLD_INLINE V broadcast_zero_##suffix() { return {}; }                     \
  template <typename V = aie::vector<T>> AIEFOLD_INLINE V broadcast_one_##suffix() { return aiefold::repeated<V>(1); }
AIEFOLD_RAW_BROADCAST(s8, int8)
AIEFOLD_RAW_BROADCAST(s16, int16)
AIEFOLD_RAW_BROADCAST(s32, int32)
AIEFOLD_RAW_BROADCAST(u8, uint8)
AIEFOLD_RAW_BROADCAST(u16, uint16)
AIEFOLD_RAW_BROADCAST(u32, uint32)
AIEFOLD_RAW_BROADCAST(bfloat16, bfloat16)
AIEFOLD_RAW_BROADCAST(float, float)
#undef AIEFOLD_RAW_BROADCAST

template <typename Acc = v16accfloat> AIEFOLD_INLINE Acc broadcast_to_v16accfloat(float value) {
  return Acc(aie::broadcast<float, Acc::size()>(value));
}
