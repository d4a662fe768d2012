// aie::mmul. A kernel may choose the emulation of bfloat16 just before it includes the API, so the prelude leaves this
// out.
#pragma once

#include "bfp16.hpp"
#include "matrix_product.hpp"
#include "mmul_shapes.hpp"

namespace aiefold {

#if __AIE_ARCH__ == 21 && AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16
constexpr bool emulates_bfloat16 = true;
#else
constexpr bool emulates_bfloat16 = false;
#endif

template <unsigned M, unsigned K, unsigned N, OneOf<bfloat16, bfp16ebs8> A, typename Tag>
struct MmulAccum<M, K, N, A, bfp16ebs8, Tag> {
  static_assert(M == 8 && K == 8 && (N == 8 || N == 16), "aie::mmul of bfp16ebs8 is 8x8x8 or 8x8x16");
  using type = aie::accum<accfloat, M * N>;
};

template <typename T, unsigned N> struct MatrixOf { using type = aie::vector<T, N>; };
template <unsigned N> struct MatrixOf<bfp16ebs8, N> { using type = aie::block_vector<bfp16ebs8, N>; };

// What aie::op_transpose gives.
template <typename Blocks> struct Transposed { Blocks blocks; };

template <unsigned N> AIEFOLD_INLINE auto as_blocks(const aie::block_vector<bfp16ebs8, N> &rows) { return rows; }
template <unsigned N> AIEFOLD_INLINE auto as_blocks(const aie::vector<bfloat16, N> &rows) {
  return encode_blocks(upshift<accfloat>(rows, 0));
}

template <unsigned N> AIEFOLD_UNCHECKED auto columns_as_blocks(aie::vector<bfloat16, 8 * N> rows) {
  aie::accum<accfloat, 8 * N> columns;
  for (unsigned k = 0; k < 8; ++k)
    for (unsigned n = 0; n < N; ++n) columns.lanes[8 * n + k] = rows.lanes[N * k + n];
  return encode_blocks(columns);
}

} // namespace aiefold

namespace aie {

template <typename T, unsigned N> AIEFOLD_INLINE auto op_transpose(const block_vector<T, N> &blocks) {
  return aiefold::Transposed<block_vector<T, N>>{blocks};
}

// Two files of one design may differ in the emulation.
#if AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16
inline namespace through_bfp16 {
#else
inline namespace direct {
#endif

template <unsigned Rows, unsigned Depth, unsigned Columns, typename TypeA, typename TypeB = TypeA,
          typename Tag = accauto>
struct mmul {
  static constexpr unsigned M = Rows, K = Depth, N = Columns, size_A = M * K, size_B = K * N, size_C = M * N;
  static constexpr unsigned size() { return size_C; }
  using accum_type = typename aiefold::MmulAccum<M, K, N, TypeA, TypeB, Tag>::type;
  using vector_A_type = typename aiefold::MatrixOf<TypeA, size_A>::type;
  using vector_B_type = typename aiefold::MatrixOf<TypeB, size_B>::type;

  AIEFOLD_INLINE mmul() : data{}, zero(true) {}
  AIEFOLD_INLINE mmul(const accum_type &acc) : data(acc) {}
  template <typename T> AIEFOLD_INLINE mmul(const vector<T, size_C> &v, int shift = 0) : data(v, shift) {}

  AIEFOLD_INLINE accum_type to_accum() const { return data; }
  AIEFOLD_INLINE operator accum_type() const { return data; }
  template <typename T> AIEFOLD_INLINE auto to_vector(int shift = 0) const { return data.template to_vector<T>(shift); }

  AIEFOLD_INLINE mmul &mul(const auto &a, const auto &b) { return zero = true, mac(a, b); }
  AIEFOLD_INLINE mmul &mac(const auto &a, const auto &b) {
    if (zero) data = accum_type{};
    zero = false;
    data = plus_product(a, b);
    return *this;
  }

  // The API leaves these open, and kernels set `zero` to have the next mac start anew.
  accum_type data;
  bool zero = false;

private:
  template <std::derived_from<vector_A_type> A, std::derived_from<vector_B_type> B>
  AIEFOLD_INLINE accum_type plus_product(const A &a, const B &b) const {
    static_assert(!aiefold::OneOf<TypeB, bfp16ebs8>, "aie::mmul takes a B of bfp16ebs8 only through aie::op_transpose");
    if constexpr (aiefold::emulates_bfloat16 && aiefold::OneOf<TypeA, bfloat16> && K == 8 && N == 8)
      return aiefold::multiply_blocks<M, N>(data, aiefold::as_blocks(a), aiefold::columns_as_blocks<N>(b), false);
    else
      return aiefold::with_signs(a, b, [&](const auto &x, const auto &y) AIEFOLD_LAMBDA {
        return aiefold::MatrixProduct<M, K, N>::add(data, x, y);
      });
  }
  AIEFOLD_INLINE accum_type plus_product(const vector_A_type &a, const aiefold::Transposed<vector_B_type> &b) const {
    return aiefold::multiply_blocks<M, N>(data, aiefold::as_blocks(a), b.blocks, false);
  }
};

} // inline namespace

} // namespace aie
