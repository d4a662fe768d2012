// The intrinsics that multiply: mul_, negmul_, mac_, msc_ and their _conf forms, for each shape.
#pragma once

#include "bfp16.hpp"
#include "matrix_product.hpp"
#include "mmul_shapes.hpp"

namespace aiefold {

// A shape gives zero(a, b), an accumulator of the type that the operands call for, and apply<op>(acc, a, b).
template <unsigned N, Accuracy accuracy = default_accuracy> struct ElemShape {
  template <typename A, typename B>
  AIEFOLD_INLINE static auto zero(const aie::vector<A, N> &, const aie::vector<B, N> &) {
    // AIE2P keeps 32 products of 16 bits in 64.
    constexpr bool wide = !is_aie2 && Integer<A> && bits_of<A> == 16;
    return aie::accum<product_tag<std::conditional_t<wide, acc64, accauto>, A, B>, N>{};
  }
  template <Product op> AIEFOLD_INLINE static auto apply(const auto &acc, const auto &a, const auto &b) {
    return multiply_lanes<op, accuracy>(acc, a, b);
  }
};

template <unsigned N> struct PairShape {
  template <typename A, typename B>
  AIEFOLD_INLINE static auto zero(const aie::vector<A, 2 * N> &, const aie::vector<B, 2 * N> &) {
    return aie::accum<std::conditional_t<Float<A>, accfloat, std::conditional_t<N == 32, acc32, acc64>>, N>{};
  }
  template <Product op> AIEFOLD_INLINE static auto apply(const auto &acc, const auto &a, const auto &b) {
    return multiply_pairs<op>(acc, a, b);
  }
};

// The matrices are in the low lanes of their registers.
template <unsigned M, unsigned K, unsigned N> struct MatrixShape {
  template <typename A, typename B> AIEFOLD_INLINE static auto zero(const A &, const B &) {
    return typename MmulAccum<M, K, N, typename A::value_type, typename B::value_type>::type{};
  }
  template <Product op> AIEFOLD_INLINE static auto apply(const auto &acc, const auto &a, const auto &b) {
    const auto left = a.template extract<M * K>(0);
    const auto right = b.template extract<K * N>(0);
    if constexpr (op == Product::mul || op == Product::mac) return MatrixProduct<M, K, N>::add(acc, left, right);
    else if constexpr (left.is_floating_point()) return MatrixProduct<M, K, N>::add(acc, aie::neg(left), right);
    else return aie::sub(acc, MatrixProduct<M, K, N>::add(zero(a, b), left, right));
  }
};

struct BlockShape {
  template <typename Blocks> AIEFOLD_INLINE static auto zero(const Blocks &, const Blocks &) {
    return aie::accum<accfloat, Blocks::size()>{};
  }
  template <Product op> AIEFOLD_INLINE static auto apply(const auto &acc, const auto &a, const auto &b) {
    return multiply_blocks<8, 8>(acc, a, b, op == Product::negmul || op == Product::msc);
  }
};

template <typename T> concept Matrix = std::is_class_v<T>;

// After its operands, a _conf form takes flags: (sub_mul) without an accumulator, and else (zero_acc, sub_mul,
// sub_acc), where integers have shift16 after zero_acc.
template <typename Shape, Product op> struct Intrinsic {
  static constexpr bool fresh = op == Product::mul || op == Product::negmul;
  static constexpr Product opposite = Product(int(op) ^ 1);

  template <typename Acc> AIEFOLD_INLINE static Acc finish(const Acc &acc, const auto &a, const auto &b, int sub_mul) {
    return sub_mul ? Shape::template apply<opposite>(acc, a, b) : Shape::template apply<op>(acc, a, b);
  }

  template <Matrix A, Matrix B> requires fresh
  AIEFOLD_INLINE static auto call(const A &a, const B &b, int sub_mul = 0) {
    return finish(Shape::zero(a, b), a, b, sub_mul);
  }
  template <Matrix A, Matrix B> requires(!fresh)
  AIEFOLD_INLINE static auto call(const A &a, const B &b, const decltype(Shape::zero(a, b)) &acc, int zero_acc = 0,
                                  int sub_mul = 0, int sub_acc = 0) {
    const auto start = aie::op_zero(acc, zero_acc);
    return finish(sub_acc ? aie::neg(start) : start, a, b, sub_mul);
  }
  template <Matrix A, Matrix B, typename Acc> requires(!fresh && !Acc::is_floating_point())
  AIEFOLD_INLINE static auto call(const A &a, const B &b, Acc acc, int zero_acc, int shift16, int sub_mul,
                                  int sub_acc) {
    for (unsigned i = 0; shift16 && i < acc.size(); ++i) acc.lanes[i] <<= 16;
    return call(a, b, acc, zero_acc, sub_mul, sub_acc);
  }

  // A flag after each operand says whether it is signed.
  template <Matrix A, Matrix B>
  AIEFOLD_INLINE static auto call(const A &a, int a_signed, const B &b, int b_signed, const auto &...rest) {
    if constexpr (A::is_floating_point()) {
      if (!a_signed || !b_signed) fault("multiplies floats as unsigned, which is not implemented");
      return call(a, b, rest...);
    } else {
      return with_signs(aie::op_sign(a, a_signed), aie::op_sign(b, b_signed),
                        [&](const auto &x, const auto &y) AIEFOLD_LAMBDA { return call(x, y, rest...); });
    }
  }
};

} // namespace aiefold

#define AIEFOLD_INTRINSIC(op, name, ...)                                                                               \
  template <typename... T> AIEFOLD_INLINE auto op##_##name(const T &...operands) {                                     \
    return aiefold::Intrinsic<aiefold::__VA_ARGS__, aiefold::Product::op>::call(operands...);                          \
  }
#define AIEFOLD_FOUR_INTRINSICS(...)                                                                                   \
  AIEFOLD_INTRINSIC(mul, __VA_ARGS__) AIEFOLD_INTRINSIC(negmul, __VA_ARGS__)                                           \
  AIEFOLD_INTRINSIC(mac, __VA_ARGS__) AIEFOLD_INTRINSIC(msc, __VA_ARGS__)
#define AIEFOLD_INTRINSICS(name, ...)                                                                                  \
  AIEFOLD_FOUR_INTRINSICS(name, __VA_ARGS__) AIEFOLD_FOUR_INTRINSICS(name##_conf, __VA_ARGS__)

AIEFOLD_INTRINSICS(elem_16, ElemShape<16>)
AIEFOLD_INTRINSICS(elem_32, ElemShape<32>)
AIEFOLD_FOUR_INTRINSICS(elem_16_accuracy_low, ElemShape<16, aiefold::accuracy_low>)
AIEFOLD_FOUR_INTRINSICS(elem_16_accuracy_fast, ElemShape<16, aiefold::accuracy_fast>)
AIEFOLD_FOUR_INTRINSICS(elem_16_accuracy_safe, ElemShape<16, aiefold::accuracy_safe>)
AIEFOLD_INTRINSICS(4x2_2x8, MatrixShape<4, 2, 8>)
AIEFOLD_INTRINSICS(4x4_4x8, MatrixShape<4, 4, 8>)
AIEFOLD_INTRINSICS(4x8_8x8, MatrixShape<4, 8, 8>)
#if __AIE_ARCH__ == 20
AIEFOLD_INTRINSICS(elem_16_2, PairShape<16>)
// Two pairs of factors, where they are too wide to share a register.
template <typename A, typename B>
AIEFOLD_INLINE auto mul_elem_16_2(const aie::vector<A, 16> &a0, const aie::vector<A, 16> &a1,
                                  const aie::vector<B, 16> &b0, const aie::vector<B, 16> &b1) {
  return aie::mac(aie::mul<acc64>(a0, b0), a1, b1);
}
AIEFOLD_INTRINSICS(elem_32_2, PairShape<32>)
AIEFOLD_INTRINSICS(2x4_4x8, MatrixShape<2, 4, 8>)
AIEFOLD_INTRINSICS(2x8_8x8, MatrixShape<2, 8, 8>)
AIEFOLD_INTRINSICS(4x2_2x4, MatrixShape<4, 2, 4>)
AIEFOLD_INTRINSICS(4x4_4x4, MatrixShape<4, 4, 4>)
AIEFOLD_INTRINSICS(4x8_8x4, MatrixShape<4, 8, 4>)
AIEFOLD_INTRINSICS(4x16_16x8, MatrixShape<4, 16, 8>)
#else
AIEFOLD_INTRINSICS(elem_64, ElemShape<64>)
AIEFOLD_INTRINSICS(8x2_2x8, MatrixShape<8, 2, 8>)
AIEFOLD_INTRINSICS(8x4_4x8, MatrixShape<8, 4, 8>)
AIEFOLD_INTRINSICS(8x8_8x8, MatrixShape<8, 8, 8>)
AIEFOLD_INTRINSICS(4x16_16x16, MatrixShape<4, 16, 16>)
AIEFOLD_INTRINSICS(8x8_8x8T, BlockShape)
#endif
#undef AIEFOLD_INTRINSICS
#undef AIEFOLD_FOUR_INTRINSICS
#undef AIEFOLD_INTRINSIC
