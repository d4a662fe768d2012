// Small matrices in the SIMD registers of the host, whatever their width.
#pragma once

#include <utility>

#include "sums.hpp"

namespace aiefold {

#if defined(__AVX512F__)
constexpr unsigned simd_bytes = 64;
#elif defined(__AVX2__)
constexpr unsigned simd_bytes = 32;
#else
constexpr unsigned simd_bytes = 16;
#endif

template <unsigned Count> using Each = std::make_integer_sequence<unsigned, Count>;
template <unsigned... i> using These = std::integer_sequence<unsigned, i...>;

template <typename T, unsigned Bytes> struct SimdOf { typedef T type __attribute__((vector_size(Bytes))); };
template <typename T, unsigned Bytes = simd_bytes> using Simd = typename SimdOf<T, Bytes>::type;

AIEFOLD_INLINE Simd<uint32> smaller(Simd<uint32> a, Simd<uint32> b) { return a < b ? a : b; }
AIEFOLD_INLINE Simd<uint32> larger(Simd<uint32> a, Simd<uint32> b) { return a > b ? a : b; }

template <unsigned... i> AIEFOLD_INLINE bool any_lane(auto v, These<i...>) {
  constexpr unsigned half = sizeof...(i);
  const auto both = __builtin_shufflevector(v, v, i...) | __builtin_shufflevector(v, v, (half + i)...);
  if constexpr (half == 2) return same_bits<uint64>(both);
  else return any_lane(both, Each<half / 2>());
}
AIEFOLD_INLINE bool any_lane(Simd<uint32> v) { return any_lane(v, Each<simd_bytes / 8>()); }

// sum + a b, for products that are exact, so that fusing changes nothing. Kernels are built with fusing off.
template <typename V> AIEFOLD_INLINE V add_exact_product(V sum, V a, V b) {
#if defined(__FMA__) && !defined(__clang__)
  if constexpr (OneOf<V, Simd<float>>) asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "vm"(b));
  else if constexpr (OneOf<V, Simd<double>>) asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "vm"(b));
  else
#endif
    sum += a * b;
  return sum;
}

AIEFOLD_INLINE Simd<float> binades(Simd<float> normals) { return (Simd<float>)((Simd<uint32>)normals & 0x7f800000); }

// Ties go to even.
AIEFOLD_INLINE Simd<int32> nearest_integers(Simd<float> values) {
#if defined(__AVX__) && !defined(__clang__)
  Simd<int32> integers;
  asm("vcvtps2dq %1, %0" : "=v"(integers) : "v"(values));
  return integers;
#else
  // From 2^23 on a float is an integer, so adding that much rounds a smaller one.
  const auto bits = (Simd<uint32>)values;
  const auto offset =
      (Simd<float>)((bits & 0x80000000) | ((Simd<uint32>)((bits & 0x7fffffff) < 0x4b000000) & 0x4b000000));
  return __builtin_convertvector((values + offset) - offset, Simd<int32>);
#endif
}

// Compilers convert well only to the same or twice the width.
template <typename T, typename V> AIEFOLD_INLINE Simd<T> widened(V v) {
  if constexpr (2 * sizeof v >= simd_bytes) return __builtin_convertvector(v, Simd<T>);
  else return widened<T>(__builtin_convertvector(v, Simd<integer<16 * sizeof v[0], true>, 2 * sizeof v>));
}

// The lanes of a vector or an accumulator, each widened to T.
template <typename T, unsigned Size> struct Registers {
  static constexpr unsigned width = simd_bytes / sizeof(T), count = (Size + width - 1) / width;

  template <typename Matrix> AIEFOLD_INLINE explicit Registers(const Matrix &matrix) {
    using From = std::remove_cvref_t<decltype(matrix.lanes[0])>;
#pragma GCC unroll 16
    for (unsigned r = 0; r < count; ++r) {
      Simd<std::conditional_t<OneOf<From, bfloat16>, uint16, From>, width * sizeof(From)> narrow = {};
      __builtin_memcpy(&narrow, matrix.lanes + r * width, Size < width ? sizeof matrix : sizeof narrow);
      if constexpr (OneOf<From, bfloat16>) at[r] = (Simd<T>)(widened<uint32>(narrow) << 16);
      else at[r] = widened<T>(narrow);
    }
  }

  template <typename Acc> AIEFOLD_INLINE Acc to_accum() const {
    Acc acc;
    __builtin_memcpy(acc.lanes, at, sizeof acc);
    return acc;
  }

  // Lanes that lie within two neighbouring registers, the first in the lower.
  template <unsigned First, unsigned... Rest> AIEFOLD_INLINE Simd<T> pick() const {
    constexpr unsigned low = First / width, high = low + 1 < count ? low + 1 : low;
    static_assert(((Rest - low * width < 2 * width) && ...));
    return __builtin_shufflevector(at[low], at[high], First - low * width, (Rest - low * width)...);
  }

  // Lanes that hold neither zero nor a float from 2^-50 to 2^60. Sums of products of the others stay far from both
  // ends.
  AIEFOLD_INLINE Simd<uint32> extremes() const {
    constexpr uint32 least = (127u - 50) << 24, most = (127u + 60) << 24;
    Simd<uint32> low = Simd<uint32>{} + least, high = Simd<uint32>{} + most;
#pragma GCC unroll 16
    for (unsigned r = 0; r < count; ++r) {
      const auto magnitude = (Simd<uint32>)at[r] << 1;
      low = smaller(low, magnitude - 1), high = larger(high, magnitude);
    }
    return (low ^ least) | (high ^ most);
  }

  Simd<T> at[count];
};

} // namespace aiefold
