// C + A x B for small row-major matrices, summed in the hardware's order.
//
// Matmul kernels spend their time here. So common shapes and numbers take a way that is inlined and written for the
// host's SIMD registers, each a run of C's lanes. It gives the same bits as `add_by_lanes`, which is the definition.
#pragma once

#include "host_simd.hpp"
#include "products.hpp"

namespace aiefold {

template <unsigned M, unsigned K, unsigned N, typename Steps = Each<K>> class MatrixProduct;

template <unsigned M, unsigned K, unsigned N, unsigned... k> class MatrixProduct<M, K, N, These<k...>> {
public:
  template <typename Tag, typename TA, typename TB>
  AIEFOLD_INLINE static auto add(const aie::accum<Tag, M * N> &c, const aie::vector<TA, M * K> &a,
                                 const aie::vector<TB, K * N> &b) {
    using Acc = aie::accum<Tag, M * N>;
    if constexpr (OneOf<TA, bfloat16> && K == 8) {
      const A<float> left(a);
      const B<float> right(b);
      C<float> sums(c);
      const bool is_extreme = any_lane(left.extremes() | right.extremes() | sums.extremes());
      // Ahead of the branch, so that products with a factor in common share its shuffles.
      add_by_registers(sums, left, right, Each<C<float>::count>());
      if (is_extreme) [[unlikely]] return add_rarely(c, a, b);
      return sums.template to_accum<Acc>();
    } else if constexpr (Nibble<TB>) {
      return add(c, a, b.unpack());
    } else if constexpr (Integer<TA> && (K <= 8 || simd_bytes / 4 <= N || K <= 2 * N)) {
      // A double holds sums of 16-bit products exactly, and multiplies faster than an int64.
      using Bits = std::make_unsigned_t<typename Tag::lane>;
      using T = std::conditional_t<sizeof(Bits) == 8 && bits_of<TA> + bits_of<TB> <= 32, double, Bits>;
      C<Bits> sums(c);
      add_by_registers(sums, A<T>(a), B<T>(b), Each<C<Bits>::count>());
      return sums.template to_accum<Acc>();
    } else {
      return add_by_lanes(c, a, b);
    }
  }

private:
  template <typename T> using A = Registers<T, M * K>;
  template <typename T> using B = Registers<T, K * N>;
  template <typename T> using C = Registers<T, M * N>;

  template <typename Tag, typename TA, typename TB>
  AIEFOLD_UNCHECKED static auto add_by_lanes(aie::accum<Tag, M * N> c, aie::vector<TA, M * K> a,
                                             aie::vector<TB, K * N> b) {
    if constexpr (is_aie2 && OneOf<TA, bfloat16> && K == 8) {
      for (unsigned i = 0; i < M * N; ++i) {
        const float row[] = {a.lanes[i / N * K + k]...}, column[] = {b.lanes[k * N + i % N]...};
        const float sum = sum_products(Term(c.lanes[i]), Term(row[k], column[k])...);
        c.lanes[i] = sum == sum ? sum : nan_payload(halved(c.lanes[i]) / 2, Term(halved(row[k]), halved(column[k]))...);
      }
    } else {
      static_assert(!is_aie2 || !Float<TA> || K == 1, "aie::mmul<4, 8, 4, float, float> is not implemented for AIE2");
      const unsigned mode = rounding();
      TB right[K * N];
      for (unsigned i = 0; i < K * N; ++i) right[i] = b.get(i);
      for (unsigned m = 0; m < M; ++m)
        for (unsigned step = 0; step < K; ++step)
          for (unsigned n = 0; n < N; ++n)
            c.lanes[m * N + n] =
                multiply_lane<Product::mac>(c.lanes[m * N + n], a.get(m * K + step), right[step * N + n], mode);
    }
    return c;
  }
  [[gnu::cold]] AIEFOLD_UNCHECKED static auto add_rarely(auto c, auto a, auto b) { return add_by_lanes(c, a, b); }

  // On AIE2 a NaN does not stop the adder, which reads the exponent 255 as any other, and the sum becomes the payload.
  // To fit a float, the sum is formed at a quarter of its size.
  AIEFOLD_INLINE static float halved(float x) {
    return binade(x) > 0x1p127f ? same_bits<float>(same_bits<uint32>(x) - (1 << 23)) : x / 2;
  }
  AIEFOLD_INLINE static float nan_payload(Term acc, auto... products) {
    return same_bits<float>(same_bits<uint32>(4 * sum_products(acc, products...)) | 0x7f800001);
  }

  // The factors of one step of the sum, for the lanes of C's register R.
  template <unsigned R, unsigned Step, typename T, unsigned... i>
  AIEFOLD_INLINE static Simd<T> factors(const A<T> &a, These<i...>) {
    return a.template pick<((R * sizeof...(i) + i) / N % M * K + Step)...>();
  }
  template <unsigned R, unsigned Step, typename T, unsigned... i>
  AIEFOLD_INLINE static Simd<T> factors(These<i...>, const B<T> &b) {
    return b.template pick<(Step * N + (R * sizeof...(i) + i) % N)...>();
  }

  template <typename Lane, typename T, unsigned... R>
  AIEFOLD_INLINE static void add_by_registers(C<Lane> &sums, const A<T> &a, const B<T> &b, These<R...>) {
    (add_register<R>(sums.at[R], a, b), ...);
  }

  template <unsigned R, typename V, typename T>
  AIEFOLD_INLINE static void add_register(V &sum, const A<T> &a, const B<T> &b) {
    constexpr Each<A<T>::width> lanes;
    const Simd<T> left[] = {factors<R, k>(a, lanes)...}, right[] = {factors<R, k>(lanes, b)...};
    if constexpr (OneOf<T, double>) {
      // Beside this offset, the low bits of a double are the integer.
      constexpr double offset = 0x1.8p52;
      Simd<T> dot = Simd<T>{} + offset;
      ((dot = add_exact_product(dot, left[k], right[k])), ...);
      sum += (V)dot - same_bits<uint64>(offset);
    } else if constexpr (OneOf<T, float> && is_aie2) {
      // As sum_terms, in whole units of top / 2^23.
      Simd<uint32> top = larger((Simd<uint32>)binades(sum), Simd<uint32>{} + same_bits<uint32>(0x1p-100f));
      ((top = larger(top, (Simd<uint32>)(binades(left[k]) * binades(right[k])))), ...);
      const auto scale = (V)(((254u + 23) << 23) - top);
      const Simd<int32> total = (nearest_integers(sum * scale) + ... + nearest_integers(left[k] * right[k] * scale));
      sum = __builtin_convertvector(total, V) * (V)(top - (23 << 23));
    } else {
      ((sum = add_exact_product(sum, left[k], right[k])), ...);
    }
  }
};

} // namespace aiefold
