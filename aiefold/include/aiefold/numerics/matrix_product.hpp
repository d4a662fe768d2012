// C + A x B for small row-major matrices, summed in the hardware's order.
//
// Matmul kernels spend their time here, so it is written for the host's SIMD registers, each a run of C's lanes.
#pragma once

#include <utility>

#include "products.hpp"

namespace aiefold {

#if defined(__AVX512F__)
constexpr unsigned simd_bytes = 64;
#elif defined(__AVX2__)
constexpr unsigned simd_bytes = 32;
#else
constexpr unsigned simd_bytes = 16;
#endif

template <typename T, unsigned Bytes = simd_bytes> struct SimdOf { typedef T type __attribute__((vector_size(Bytes))); };
template <typename T, unsigned Bytes = simd_bytes> using Simd = typename SimdOf<T, Bytes>::type;

// A matrix in SIMD registers, with each element widened to T.
template <typename T, unsigned Size> struct Registers {
  static constexpr unsigned width = simd_bytes / sizeof(T), count = (Size + width - 1) / width;

  Registers() = default;
  template <typename Matrix> AIEFOLD_INLINE explicit Registers(const Matrix &matrix) {
    using From = std::remove_cvref_t<decltype(matrix.lanes[0])>;
    if constexpr (Size < width || sizeof matrix < Size) {
      for (unsigned i = 0; i < count * width; ++i) at[i / width][i % width] = i < Size ? T(lane(matrix, i)) : 0;
    } else {
#pragma GCC unroll 16
      for (unsigned r = 0; r < count; ++r) {
        Simd<std::conditional_t<OneOf<From, bfloat16>, uint16, From>, width * sizeof(From)> narrow;
        __builtin_memcpy(&narrow, matrix.lanes + r * width, sizeof narrow);
        if constexpr (OneOf<From, bfloat16>) at[r] = (Simd<T>)(__builtin_convertvector(narrow, Simd<uint32>) << 16);
        else at[r] = __builtin_convertvector(narrow, Simd<T>);
      }
    }
  }

  // Elements that lie within two neighbouring registers, the first of them lowest.
  template <unsigned First, unsigned... Rest> AIEFOLD_INLINE Simd<T> pick() const {
    constexpr unsigned low = First / width, high = low + 1 < count ? low + 1 : low;
    static_assert(((Rest - low * width < 2 * width) && ...));
#if __has_builtin(__builtin_shufflevector)
    return __builtin_shufflevector(at[low], at[high], First - low * width, (Rest - low * width)...);
#else
    return Simd<T>{at[low][First % width], at[Rest / width][Rest % width]...};
#endif
  }

  Simd<T> at[count];

private:
  template <typename Matrix> AIEFOLD_INLINE static auto lane(const Matrix &matrix, unsigned i) {
    if constexpr (Accum<Matrix>) return matrix.lanes[i];
    else return matrix.get(i);
  }
};

template <typename T> AIEFOLD_INLINE Simd<T> smaller(Simd<T> a, Simd<T> b) { return a < b ? a : b; }
template <typename T> AIEFOLD_INLINE Simd<T> larger(Simd<T> a, Simd<T> b) { return a > b ? a : b; }

template <typename V> AIEFOLD_INLINE bool any_lane(V mask) {
  uint64 words[sizeof mask / 8], any = 0;
  __builtin_memcpy(words, &mask, sizeof mask);
  for (uint64 word : words) any |= word;
  return any;
}

AIEFOLD_INLINE Simd<float> binades(Simd<float> values) {
  const auto magnitude = (Simd<uint32>)values & 0x7fffffff;
  return (Simd<float>)larger<uint32>(magnitude & 0x7f800000, (Simd<uint32>)(magnitude != 0) & 0x00800000);
}

// On AIE2 a NaN does not stop the adder, which reads the exponent 255 as any other. The sum becomes the payload.
template <unsigned... k> float nan_payload(float acc, const float (&a)[8], const float (&b)[8]) {
  // All is scaled by 1/4 to fit a float.
  const auto half = [](float x) { return binade(x) > 0x1p127f ? same_bits<float>(same_bits<uint32>(x) - (1 << 23)) : x / 2; };
  const float quarter = sum_terms(Term(half(acc) / 2), Term(half(a[k]), half(b[k]))...);
  const uint32 bits = same_bits<uint32>(quarter * 4);
  return same_bits<float>((quarter == 0 ? 0 : bits) | 0x7f800001);
}

template <unsigned M, unsigned K, unsigned N, typename Ks = std::make_integer_sequence<unsigned, K>> struct MatrixProduct;

template <unsigned M, unsigned K, unsigned N, unsigned... k> struct MatrixProduct<M, K, N, std::integer_sequence<unsigned, k...>> {
  template <typename Tag> using C = aie::accum<Tag, M * N>;
  template <typename T> using A = aie::vector<T, M * K>;
  template <typename T> using B = aie::vector<T, K * N>;
  template <unsigned Count> using Each = std::make_integer_sequence<unsigned, Count>;

  // The factors of step `Step` of the sum, for the lanes of C's register R.
  template <unsigned R, unsigned Step, typename T, unsigned... i>
  AIEFOLD_INLINE static Simd<T> from_a(const Registers<T, M * K> &a, std::integer_sequence<unsigned, i...>) {
    return a.template pick<((R * sizeof...(i) + i) / N % M * K + Step)...>();
  }
  template <unsigned R, unsigned Step, typename T, unsigned... i>
  AIEFOLD_INLINE static Simd<T> from_b(const Registers<T, K * N> &b, std::integer_sequence<unsigned, i...>) {
    return b.template pick<(Step * N + (R * sizeof...(i) + i) % N)...>();
  }
  template <unsigned R, unsigned Step, typename T>
  AIEFOLD_INLINE static Simd<T> product(const Registers<T, M * K> &a, const Registers<T, K * N> &b) {
    return from_a<R, Step>(a, Each<a.width>()) * from_b<R, Step>(b, Each<a.width>());
  }

  template <typename Tag, typename TA, typename TB> AIEFOLD_UNCHECKED static C<Tag> add(C<Tag> c, A<TA> a, B<TB> b) {
    using Lane = typename Tag::lane;
    if constexpr (OneOf<TA, bfloat16> && K == 8) {
      Registers<float, M * N> sums(c);
      if (add_bfloat16(sums, Registers<float, M * K>(a), Registers<float, K * N>(b), Each<sums.count>())) [[likely]]
        return stored<Tag>(sums);
    } else if constexpr (Integer<TA> && K <= 2 * N && K <= 8) {
      // A double holds sums of 16-bit products exactly, and multiplies faster than an int64.
      using T = std::conditional_t<sizeof(Lane) == 4, uint32, std::conditional_t<bits_of<TA> + bits_of<TB> <= 32, double, uint64>>;
      Registers<std::make_unsigned_t<Lane>, M * N> sums(c);
      add_integers(sums, Registers<T, M * K>(a), Registers<T, K * N>(b), Each<sums.count>());
      return stored<Tag>(sums);
    }
    return add_by_lanes(c, a, b);
  }

  template <typename Tag, typename T> AIEFOLD_INLINE static C<Tag> stored(const Registers<T, M * N> &sums) {
    C<Tag> c;
    __builtin_memcpy(c.lanes, sums.at, sizeof c);
    return c;
  }

  template <typename Bits, typename T, unsigned... R>
  AIEFOLD_INLINE static void add_integers(Registers<Bits, M * N> &sums, const Registers<T, M * K> &a, const Registers<T, K * N> &b,
                                          std::integer_sequence<unsigned, R...>) {
    ((sums.at[R] += integer_dot<Bits, R>(a, b)), ...);
  }
  template <typename Bits, unsigned R, typename T>
  AIEFOLD_INLINE static Simd<Bits> integer_dot(const Registers<T, M * K> &a, const Registers<T, K * N> &b) {
    // Beside this offset, a double's low bits are the integer.
    constexpr T offset = OneOf<T, double> ? T(0x18000000000000) : 0;
    return (Simd<Bits>)((... + product<R, k>(a, b)) + offset) - same_bits<Bits>(offset);
  }

  // False if a number is so large or so small that float does not do.
  template <unsigned... R>
  AIEFOLD_INLINE static bool add_bfloat16(Registers<float, M * N> &sums, const Registers<float, M * K> &a,
                                          const Registers<float, K * N> &b, std::integer_sequence<unsigned, R...>) {
    Simd<int32> extreme = {};
    Registers<float, M * K> a_units;
    Registers<float, K * N> b_units;
#pragma GCC unroll 16
    for (unsigned r = 0; r < a.count; ++r) a_units.at[r] = binades(a.at[r]);
#pragma GCC unroll 16
    for (unsigned r = 0; r < b.count; ++r) b_units.at[r] = binades(b.at[r]);
    if constexpr (is_aie2) {
      (add_aligned<R>(sums.at[R], a, b, a_units, b_units, extreme), ...);
    } else {
      // With no tiny number to begin with there is none to flush, and every product is exact.
      for (Simd<float> units : a_units.at) extreme |= outside(units, 0x1p-50f, 0x1p60f);
      for (Simd<float> units : b_units.at) extreme |= outside(units, 0x1p-50f, 0x1p60f);
      for (Simd<float> sum : sums.at) extreme |= outside(binades(sum), 0x1p-100f, 0x1p127f);
      (add_in_order<R>(sums.at[R], a, b), ...);
    }
    return !any_lane(extreme);
  }

  AIEFOLD_INLINE static Simd<int32> outside(Simd<float> units, float low, float high) {
    const auto bits = (Simd<uint32>)units;
    return (bits - 1 < same_bits<uint32>(low)) | (bits > same_bits<uint32>(high));
  }

  template <unsigned R>
  AIEFOLD_INLINE static void add_in_order(Simd<float> &sum, const Registers<float, M * K> &a, const Registers<float, K * N> &b) {
    sum = (sum + ... + product<R, k>(a, b));
  }

  // What sum_terms does, in whole units of top / 2^23.
  template <unsigned R>
  AIEFOLD_INLINE static void add_aligned(Simd<float> &sum, const Registers<float, M * K> &a, const Registers<float, K * N> &b,
                                         const Registers<float, M * K> &a_units, const Registers<float, K * N> &b_units,
                                         Simd<int32> &extreme) {
    auto top = (Simd<uint32>)binades(sum);
    ((top = larger<uint32>(top, (Simd<uint32>)product<R, k>(a_units, b_units))), ...);
    extreme |= outside((Simd<float>)top, 0x1p-100f, 0x1p120f);
    top = larger<uint32>(top, Simd<uint32>{} + same_bits<uint32>(0x1p-100f));
    const auto scale = (Simd<float>)(((254u + 23) << 23) - top);
    // Adding 1.5 x 2^23 rounds a small number to an integer. A large product is one already, and stays exact.
    const auto whole = [](Simd<float> x) __attribute__((always_inline)) { return __builtin_convertvector(x, Simd<int32>); };
    const Simd<float> first = sum * scale, offset = (Simd<float>)(((Simd<uint32>)first & 0x80000000) | 0x4b000000);
    Simd<int32> total = whole((first < 0x1p23f) & (first > -0x1p23f) ? (first + offset) - offset : first) - int32(K) * 0xc00000;
    ((total += whole(product<R, k>(a, b) * scale + 0x1.8p23f)), ...);
    sum = __builtin_convertvector(total, Simd<float>) * (Simd<float>)(top - (23 << 23));
  }

  // The definition, for all types and numbers.
  template <typename Tag, typename TA, typename TB> AIEFOLD_UNCHECKED static C<Tag> add_by_lanes(C<Tag> c, A<TA> a, B<TB> b) {
    const unsigned mode = rounding();
    if constexpr (is_aie2 && OneOf<TA, bfloat16> && K == 8) {
      for (unsigned i = 0; i < M * N; ++i) {
        const float row[] = {a.lanes[i / N * K + k]...}, column[] = {b.lanes[k * N + i % N]...};
        const float sum = sum_products(Term(c.lanes[i]), Term(row[k], column[k])...);
        c.lanes[i] = sum == sum ? sum : nan_payload<k...>(c.lanes[i], row, column);
      }
    } else {
      static_assert(!is_aie2 || !Float<TA> || K == 1, "aie::mmul<4, 8, 4, float, float> is not implemented for AIE2");
      TB columns[K * N];
      for (unsigned i = 0; i < K * N; ++i) columns[i] = b.get(i);
      for (unsigned m = 0; m < M; ++m)
        for (unsigned step = 0; step < K; ++step)
          for (unsigned n = 0; n < N; ++n)
            c.lanes[m * N + n] = multiply_lane<Product::mac>(c.lanes[m * N + n], a.get(m * K + step), columns[step * N + n], mode);
    }
    return c;
  }
};

} // namespace aiefold
