// Loads and stores. Each checks its address against the hardware's alignment and the kernel's buffers.
#pragma once

#include "../vector.hpp"

namespace aiefold {

template <typename T> AIEFOLD_INLINE T *floor_address(T *address, size_t bytes) {
  return (T *)(uintptr_t(address) & ~(bytes - 1));
}

// A size of 0 stands for that of a register.
template <typename T, unsigned N>
using vector_at = aie::vector<std::remove_cv_t<T>, N ? N : aie::native_vector_length_v<std::remove_cv_t<T>>>;

} // namespace aiefold

namespace aie {

template <unsigned N = 0, aie_dm_resource = aie_dm_resource::none, typename T>
AIEFOLD_INLINE auto load_v(const T *from) {
  aiefold::vector_at<T, N> v;
  v.load(from);
  return v;
}

template <unsigned N = 0, aie_dm_resource = aie_dm_resource::none, typename T>
AIEFOLD_INLINE auto load_unaligned_v(const T *from, unsigned aligned_lanes = 1) {
  aiefold::vector_at<T, N> v;
  v.load_unaligned(from, aligned_lanes);
  return v;
}

template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>
AIEFOLD_INLINE auto load_floor_bytes_v(const T *from, size_t bytes) {
  return load_v<N>(aiefold::floor_address(from, bytes));
}

template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>
AIEFOLD_INLINE auto load_floor_v(const T *from, unsigned lanes = N) {
  return load_floor_bytes_v<N>(from, lanes * sizeof(T));
}

template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
AIEFOLD_INLINE T *store_v(T *to, const vector<T, N> &v) {
  v.store(to);
  return to;
}

template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
AIEFOLD_INLINE T *store_unaligned_v(T *to, const vector<T, N> &v, unsigned aligned_lanes = 1) {
  v.store_unaligned(to, aligned_lanes);
  return to;
}

template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
AIEFOLD_INLINE T *store_floor_bytes_v(T *to, const vector<T, N> &v, size_t bytes) {
  return store_v(aiefold::floor_address(to, bytes), v);
}

template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
AIEFOLD_INLINE T *store_floor_v(T *to, const vector<T, N> &v, unsigned lanes = N) {
  return store_floor_bytes_v(to, v, lanes * sizeof(T));
}

} // namespace aie
