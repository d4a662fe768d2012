// A core's ways to the rest of the array: the cascade, the streams and the locks. Each may suspend the call.
#pragma once

#include "types.hpp"

namespace aiefold {

template <typename R> AIEFOLD_INLINE R from_cascade(int enable) {
  static_assert(sizeof(R) % 64 == 0, "the cascade moves 512 bits at a time");
  R value{};
  if (enable) get_cascade(&value, sizeof value);
  return value;
}

template <typename T> AIEFOLD_INLINE T from_stream() {
  static_assert(sizeof(T) % 4 == 0, "a stream moves 32 bits at a time");
  T value;
  get_stream(&value, sizeof value);
  return value;
}

} // namespace aiefold

#define AIEFOLD_GET_SCD(N, T)                                                                                          \
  template <typename R = v##N##T> AIEFOLD_INLINE R get_scd_v##N##T(int enable = 1) {                                   \
    return aiefold::from_cascade<R>(enable);                                                                           \
  }
#define AIEFOLD_GET_SCDS(T) AIEFOLD_GET_SCD(8, T) AIEFOLD_GET_SCD(16, T) AIEFOLD_GET_SCD(32, T) AIEFOLD_GET_SCD(64, T)
AIEFOLD_RAW_VECTORS(AIEFOLD_GET_SCD)
AIEFOLD_GET_SCDS(acc32)
AIEFOLD_GET_SCDS(acc64)
AIEFOLD_GET_SCDS(accfloat)
#undef AIEFOLD_GET_SCDS
#undef AIEFOLD_GET_SCD

template <aiefold::Register R> AIEFOLD_INLINE void put_mcd(R value, int enable = 1) {
  static_assert(sizeof(R) % 64 == 0, "the cascade moves 512 bits at a time");
  if (enable) aiefold::put_cascade(&value, sizeof value);
}

#define AIEFOLD_GET_SS(N, T)                                                                                           \
  template <typename V = v##N##T> AIEFOLD_INLINE V get_ss_v##N##T() { return aiefold::from_stream<V>(); }
AIEFOLD_RAW_VECTORS(AIEFOLD_GET_SS)
#undef AIEFOLD_GET_SS
AIEFOLD_INLINE int get_ss() { return aiefold::from_stream<int>(); }
AIEFOLD_INLINE int get_ss_int() { return get_ss(); }
AIEFOLD_INLINE unsigned get_ss_uint() { return get_ss(); }

// Streams are simulated without their end-of-packet bit.
template <aiefold::Vector V> AIEFOLD_INLINE void put_ms(V value, int /*last*/ = 0) {
  static_assert(sizeof(V) % 4 == 0, "a stream moves 32 bits at a time");
  aiefold::put_stream(&value, sizeof value);
}
template <std::integral T> AIEFOLD_INLINE void put_ms(T value, int /*last*/ = 0) {
  const int word = value;
  aiefold::put_stream(&word, sizeof word);
}

AIEFOLD_INLINE void acquire_equal(unsigned lock, unsigned value, int enable = 1) {
  if (enable) aiefold::acquire_exactly(lock, value);
}
AIEFOLD_INLINE void acquire_greater_equal(unsigned lock, unsigned value, int enable = 1) {
  if (enable) aiefold::acquire_at_least(lock, value);
}
AIEFOLD_INLINE void release(unsigned lock, int value, int enable = 1) {
  if (enable) aiefold::release_lock(lock, value);
}

// The buffer that the lock guards only keeps the AIE compiler from moving accesses to it.
template <typename T> AIEFOLD_INLINE void acquire_equal(T *, unsigned lock, unsigned value, int enable = 1) {
  acquire_equal(lock, value, enable);
}
template <typename T> AIEFOLD_INLINE void acquire_greater_equal(T *, unsigned lock, unsigned value, int enable = 1) {
  acquire_greater_equal(lock, value, enable);
}
template <typename T> AIEFOLD_INLINE void release(T *, unsigned lock, int value, int enable = 1) {
  release(lock, value, enable);
}

AIEFOLD_INLINE unsigned get_coreid() { return aiefold::core_id(); }

// Marks in the hardware's trace.
AIEFOLD_INLINE void event0() {}
AIEFOLD_INLINE void event1() {}
