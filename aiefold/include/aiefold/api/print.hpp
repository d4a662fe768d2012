// aie::print, for vectors and masks.
#pragma once

#include <cstring>

#include "mask.hpp"

namespace aiefold {

template <typename T, unsigned N> void print_lane(const aie::vector<T, N> &v, unsigned i) {
  if constexpr (Float<T>) std::printf("%f ", float(v[i]));
  else std::printf("%lld ", (long long)v[i]);
}

template <unsigned N> void print_lane(const aie::mask<N> &m, unsigned i) { std::printf("%d ", m.test(i)); }

} // namespace aiefold

namespace aie {

template <typename V> void print(const V &v, bool newline = false, const char *prefix = nullptr) {
  std::printf("%s", prefix ? prefix : "");
  for (unsigned i = 0; i < V::size(); ++i) aiefold::print_lane(v, i);
  if (newline) std::printf("\n");
}

template <aiefold::Vector V> void print_matrix(const V &v, unsigned columns, const char *prefix = nullptr) {
  for (unsigned i = 0; i < V::size(); ++i) {
    if (prefix && i % columns == 0) std::printf("%*s", int(std::strlen(prefix)), i ? "" : prefix);
    aiefold::print_lane(v, i);
    if ((i + 1) % columns == 0) std::printf("\n");
  }
}

} // namespace aie
