// The shapes of aie::mmul that each architecture has for dense matrices, after version 2026.1 of the API.
#pragma once

#include "products.hpp"

namespace aiefold {

struct MmulShape {
  // Bits of the integers in A and B, or one of the two floats.
  enum Kind { i4 = 4, i8 = 8, i16 = 16, i32 = 32, bf16, f32 } a, b;
  unsigned m, k, n;
  // 0 where it follows the tag that the kernel gives. The others stand even if the kernel asks for fewer.
  unsigned accum_bits;
};

template <typename T> constexpr auto kind_of = MmulShape::Kind(bits_of<T>);
template <> inline constexpr auto kind_of<bfloat16> = MmulShape::bf16;
template <> inline constexpr auto kind_of<float> = MmulShape::f32;

// -1 if there is no such shape.
consteval int mmul_accum_bits(MmulShape::Kind a, MmulShape::Kind b, unsigned m, unsigned k, unsigned n) {
  using enum MmulShape::Kind;
  constexpr MmulShape shapes[] = {
      {i8, i8, 2, 8, 8, 32},     {i8, i8, 4, 8, 8, 32},     {i8, i8, 8, 8, 8, 32},     {i8, i8, 4, 16, 8, 32},
      {i8, i16, 4, 4, 8, 64},    {i16, i8, 4, 4, 8, 32},    {i16, i8, 8, 4, 8, 32},    {i16, i16, 4, 2, 8, 32},
      {i16, i16, 8, 2, 8, 32},   {i16, i16, 8, 1, 8, 32},   {i16, i16, 2, 4, 8, 64},   {i16, i16, 4, 4, 8, 64},
      {i32, i16, 2, 4, 8, 64},   {i32, i16, 4, 4, 8, 64},   {i32, i16, 4, 1, 8, 64},   {i32, i32, 4, 4, 4, 64},
      {i32, i32, 4, 1, 8, 64},   {bf16, bf16, 4, 8, 4, 32}, {bf16, bf16, 8, 8, 4, 32}, {bf16, bf16, 4, 8, 8, 32},
      {bf16, bf16, 8, 8, 8, 32}, {bf16, bf16, 8, 1, 8, 32}, {f32, f32, 4, 8, 4, 32},   {f32, f32, 4, 1, 4, 32},
      {f32, f32, 4, 1, 8, 32},
#if __AIE_ARCH__ == 20
      {i8, i4, 4, 16, 8, 32},    {i8, i4, 8, 16, 8, 32},    {i8, i4, 4, 32, 8, 32},    {i8, i8, 4, 8, 4, 0},
      {i8, i8, 4, 16, 4, 0},     {i8, i8, 8, 8, 4, 0},      {i8, i8, 1, 16, 8, 32},    {i8, i8, 2, 16, 8, 32},
      {i8, i16, 4, 4, 4, 64},    {i16, i8, 4, 4, 4, 32},    {i16, i8, 8, 4, 4, 32},    {i16, i8, 4, 8, 4, 64},
      {i16, i8, 2, 8, 8, 64},    {i16, i16, 4, 4, 4, 64},   {i16, i32, 4, 4, 4, 64},   {i16, i32, 2, 4, 8, 64},
      {i32, i16, 4, 2, 4, 64},   {i32, i16, 4, 4, 4, 64},   {i32, i32, 4, 2, 4, 64},   {i32, i32, 8, 2, 4, 64},
#else
      {i8, i4, 4, 16, 16, 32},   {i8, i16, 8, 2, 8, 32},    {i16, i8, 4, 8, 8, 64},    {i16, i32, 4, 4, 8, 64},
      {i32, i16, 4, 2, 8, 64},   {i32, i32, 4, 2, 8, 64},   {i32, i32, 4, 4, 8, 64},   {i32, i32, 8, 2, 8, 64},
#endif
  };
  for (const MmulShape &shape : shapes)
    if (shape.a == a && shape.b == b && shape.m == m && shape.k == k && shape.n == n) return shape.accum_bits;
  return -1;
}

template <unsigned M, unsigned K, unsigned N, typename A, typename B, typename Asked = accauto> struct MmulAccum {
  static constexpr int bits = mmul_accum_bits(kind_of<A>, kind_of<B>, M, K, N);
  static_assert(bits >= 0, "aie::mmul has no dense shape M x K x N for these types on this architecture");
  static_assert(bits != 32 || !OneOf<Asked, acc64>, "aie::mmul has no 64-bit accumulator for this shape");
  using type = aie::accum<std::conditional_t<bits == 64, acc64, product_tag<Asked, A, B>>, M * N>;
};

} // namespace aiefold
