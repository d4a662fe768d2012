// Operations that move lanes and keep their values.
#pragma once

#include "building.hpp"

namespace aiefold {

AIEFOLD_INLINE void check_chunk(const char *operation, unsigned chunk, unsigned most) {
  if (chunk == 0 || chunk > most || (chunk & (chunk - 1))) [[unlikely]]
    fault("calls %s with chunks of %u lanes, which is no power of two up to %u", operation, chunk, most);
}

// Lanes `first` onward of low followed by high.
template <Vector V> AIEFOLD_INLINE V window(V low, V high, unsigned first) {
  if (first > V::size()) [[unlikely]] fault("shuffles a vector by more than its %u lanes", V::size());
  const auto both = aie::concat(low, high);
  return V::generate([&](unsigned i) { return both.lane(first + i); });
}

// Every second chunk, from the first or the second.
template <typename T, unsigned N>
AIEFOLD_INLINE auto alternate_chunks(const char *operation, aie::vector<T, N> v, unsigned chunk, bool odd) {
  check_chunk(operation, chunk, N / 2);
  return aie::vector<T, N / 2>::generate([&](unsigned i) { return v.lane(2 * i - (i & (chunk - 1)) + odd * chunk); });
}

} // namespace aiefold

namespace aie {

template <aiefold::Vector V> AIEFOLD_INLINE V shuffle_down_fill(V v, V fill, unsigned n) {
  return aiefold::window(v, fill, n);
}
template <aiefold::Vector V> AIEFOLD_INLINE V shuffle_down(V v, unsigned n) { return shuffle_down_fill(v, V{}, n); }
template <aiefold::Vector V> AIEFOLD_INLINE V shuffle_down_rotate(V v, unsigned n) {
  return shuffle_down_fill(v, v, n);
}
template <typename T, unsigned N> AIEFOLD_INLINE vector<T, N> shuffle_down_replicate(vector<T, N> v, unsigned n) {
  return shuffle_down_fill(v, broadcast<T, N>(v.lane(N - 1)), n);
}

template <aiefold::Vector V> AIEFOLD_INLINE V shuffle_up_fill(V v, V fill, unsigned n) {
  return aiefold::window(fill, v, V::size() - n);
}
template <aiefold::Vector V> AIEFOLD_INLINE V shuffle_up(V v, unsigned n) { return shuffle_up_fill(v, V{}, n); }
template <aiefold::Vector V> AIEFOLD_INLINE V shuffle_up_rotate(V v, unsigned n) { return shuffle_up_fill(v, v, n); }
template <typename T, unsigned N> AIEFOLD_INLINE vector<T, N> shuffle_up_replicate(vector<T, N> v, unsigned n) {
  return shuffle_up_fill(v, broadcast<T, N>(v.lane(0)), n);
}

template <aiefold::Vector V> AIEFOLD_INLINE V reverse(V v) {
  return V::generate([&](unsigned i) { return v.lane(V::size() - 1 - i); });
}

// The lanes are a matrix, row by row.
template <aiefold::Vector V> AIEFOLD_INLINE V transpose(V v, unsigned rows, unsigned columns) {
  if (uint64(rows) * columns != V::size()) [[unlikely]]
    aiefold::fault("transposes %u lanes as a matrix of %u by %u", V::size(), rows, columns);
  return V::generate([&](unsigned i) { return v.lane(i % rows * columns + i / rows); });
}

template <aiefold::Vector V> AIEFOLD_INLINE auto filter_even(V v, unsigned chunk = 1) {
  return aiefold::alternate_chunks("aie::filter_even", v, chunk, false);
}
template <aiefold::Vector V> AIEFOLD_INLINE auto filter_odd(V v, unsigned chunk = 1) {
  return aiefold::alternate_chunks("aie::filter_odd", v, chunk, true);
}

// Chunks of a and of b in turn, in two halves.
template <typename T, unsigned N> AIEFOLD_INLINE auto interleave_zip(vector<T, N> a, vector<T, N> b, unsigned chunk) {
  aiefold::check_chunk("aie::interleave_zip", chunk, N);
  const auto both = concat(a, b);
  const auto zipped = vector<T, 2 * N>::generate([&](unsigned i) {
    const unsigned within = i & (chunk - 1);
    return both.lane((i & chunk ? N : 0) + (i / 2 & ~(chunk - 1)) + within);
  });
  return std::pair(zipped.template extract<N>(0), zipped.template extract<N>(1));
}

template <aiefold::Vector V> AIEFOLD_INLINE std::pair<V, V> interleave_unzip(V a, V b, unsigned chunk) {
  return {aiefold::alternate_chunks("aie::interleave_unzip", concat(a, b), chunk, false),
          aiefold::alternate_chunks("aie::interleave_unzip", concat(a, b), chunk, true)};
}

namespace detail {

// Not documented, but mlir-aie's examples call it.
template <typename T, unsigned N> struct transpose {
  AIEFOLD_INLINE static vector<T, N> run(vector<T, N> v, unsigned rows, unsigned columns) {
    return aie::transpose(v, rows, columns);
  }
};

} // namespace detail

} // namespace aie
