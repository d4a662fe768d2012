// aie::vector. It has the size and layout of the hardware's, since kernels cast their buffers to it.
#pragma once

#include "elements.hpp"

namespace aiefold {

// Vectors and accumulators: a cast between two of one size keeps the bits.
template <typename R> concept Register = std::is_class_v<R> && requires { R::bits(); };

// What `v[i]` gives for half a byte.
template <Nibble T> struct nibble_ref {
  operator T() const { return T(byte >> shift); }
  operator int() const { return T(*this); }
  void operator=(T value) { byte = (byte & ~(15 << shift)) | (value.bits & 15) << shift; }
  void operator=(const nibble_ref &other) { *this = other.operator T(); }
  uint8 &byte;
  unsigned shift;
};

} // namespace aiefold

namespace aie {

template <typename T> constexpr unsigned native_vector_length_v = 512 / aiefold::bits_of<T>;

template <aiefold::Element T, unsigned N = native_vector_length_v<T>> class vector {
  static constexpr bool packed = aiefold::Nibble<T>;
  static constexpr unsigned size_bytes = N * aiefold::bits_of<T> / 8;

public:
  using value_type = T;
  using native_type = vector;

  static constexpr unsigned size() { return N; }
  static constexpr unsigned type_bits() { return aiefold::bits_of<T>; }
  static constexpr unsigned bits() { return 8 * size_bytes; }
  static constexpr unsigned bytes() { return size_bytes; }
  static constexpr bool is_signed() { return aiefold::is_signed<T>; }
  static constexpr bool is_integral() { return aiefold::Integer<T>; }
  static constexpr bool is_floating_point() { return aiefold::Float<T>; }

  vector() = default;

  template <aiefold::Register R> requires(sizeof(R) == size_bytes)
  explicit vector(const R &other) { __builtin_memcpy((void *)lanes, &other, size_bytes); }

  // The vector whose lane i is lane(i).
  template <typename F> static vector generate(F lane) {
    vector out;
    if constexpr (packed)
      for (unsigned i = 0; i < N; i += 2) out.lanes[i / 2] = T(lane(i)).bits | T(lane(i + 1)).bits << 4;
    else
      for (unsigned i = 0; i < N; ++i) out.lanes[i] = T(lane(i));
    return out;
  }

  T get(unsigned i) const {
    if constexpr (packed) return T(lanes[i / 2] >> i % 2 * 4);
    else return lanes[i];
  }
  void set(T value, unsigned i) { (*this)[i] = value; }
  T operator[](unsigned i) const { return get(i); }
  decltype(auto) operator[](unsigned i) {
    if constexpr (packed) return aiefold::nibble_ref<T>{lanes[i / 2], i % 2 * 4};
    else return (lanes[i]);
  }

  template <typename To> auto cast_to() const { return vector<To, bits() / aiefold::bits_of<To>>(*this); }

  template <unsigned M> vector<T, M> extract(unsigned part) const {
    return vector<T, M>::generate([&](unsigned i) { return get(part * M + i); });
  }

  // Defined in conversions.hpp.
  template <typename To = aiefold::integer<aiefold::bits_of<T> / 2, aiefold::is_signed<T>>> vector<To, N> pack() const;
  template <typename To = aiefold::integer<aiefold::bits_of<T> * 2, aiefold::is_signed<T>>> vector<To, N> unpack() const;

  std::conditional_t<packed, uint8, T> lanes[packed ? N / 2 : N];
};

} // namespace aie
