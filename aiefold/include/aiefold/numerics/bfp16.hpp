// AIE2P's block floating point: 8 values share an exponent byte E, and each is its int8 times 2^(E - 133).
#pragma once

#include "accum.hpp"
#include "float_unit.hpp"

// A block, to pointer arithmetic too. Older releases of Peano give the type one byte, and some kernels count on that.
#ifndef AIEFOLD_SIZEOF_BFP16EBS8
#define AIEFOLD_SIZEOF_BFP16EBS8 9
#endif
struct bfp16ebs8 { uint8 bytes[AIEFOLD_SIZEOF_BFP16EBS8]; };

namespace aiefold {

struct Block {
  AIEFOLD_INLINE double unit() const { return same_bits<double>(uint64(1023 - 133 + exponent) << 52); }
  uint8 exponent;
  int8 mantissas[8];
};

// The exponent is that of the largest value, or one more if a mantissa would round up to 128.
template <unsigned N> AIEFOLD_UNCHECKED aie::block_vector<bfp16ebs8, N> encode_blocks(aie::accum<accfloat, N> acc) {
  const unsigned mode = rounding();
  int32 fields[N], significands[N], exponents[N], mantissas[N];
  for (unsigned i = 0; i < N; ++i) {
    const int32 bits = same_bits<int32>(acc.lanes[i]), sign = bits >> 31, field = bits >> 23 & 255;
    const int32 magnitude = field ? (bits & 0x7fffff) | 0x800000 : (bits & 0x7fffff) << 1;
    fields[i] = field;
    significands[i] = (magnitude ^ sign) - sign;
  }
  for (unsigned first = 0; first < N; first += 8) {
    int32 top = 0;
    for (unsigned i = 0; i < 8; ++i) top = fields[first + i] > top ? fields[first + i] : top;
    for (unsigned i = 0; i < 8; ++i) exponents[first + i] = top;
  }
  for (bool again = true; again;) {
    int32 overflows = 0;
    for (unsigned i = 0; i < N; ++i) {
      const int32 shift = 17 + exponents[i] - fields[i];
      mantissas[i] = shift_round(significands[i], shift < 30 ? shift : 30, mode);
      overflows |= mantissas[i] > 127;
    }
    again = overflows;
    for (unsigned first = 0; again && first < N; first += 8) {
      int32 raise = 0;
      for (unsigned i = 0; i < 8; ++i) raise |= mantissas[first + i] > 127;
      for (unsigned i = 0; i < 8; ++i) exponents[first + i] += raise;
    }
  }
  aie::block_vector<bfp16ebs8, N> out;
  for (unsigned block = 0; block < N / 8; ++block) {
    if (exponents[8 * block] >= 255) [[unlikely]] notice("bfp16 of an infinity or a NaN");
    out.block[block].exponent = exponents[8 * block];
    for (unsigned i = 0; i < 8; ++i) out.block[block].mantissas[i] = mantissas[8 * block + i];
  }
  return out;
}

template <unsigned N> AIEFOLD_UNCHECKED aie::accum<accfloat, N> decode_blocks(aie::block_vector<bfp16ebs8, N> v) {
  aie::accum<accfloat, N> out;
  for (unsigned block = 0; block < N / 8; ++block)
    for (unsigned i = 0; i < 8; ++i)
      out.lanes[8 * block + i] = float(v.block[block].mantissas[i] * v.block[block].unit());
  return out;
}

// Each block is a row of A or a column of B. Their dot product is exact, and is rounded as it joins the accumulator.
template <unsigned M, unsigned N>
AIEFOLD_UNCHECKED aie::accum<accfloat, M * N> multiply_blocks(aie::accum<accfloat, M * N> acc,
                                                              aie::block_vector<bfp16ebs8, 8 * M> a,
                                                              aie::block_vector<bfp16ebs8, 8 * N> b, bool subtract) {
  float columns[8][N];
  double units[N];
  for (unsigned n = 0; n < N; ++n) {
    units[n] = subtract ? -b.block[n].unit() : b.block[n].unit();
    for (unsigned k = 0; k < 8; ++k) columns[k][n] = b.block[n].mantissas[k];
  }
  for (unsigned m = 0; m < M; ++m) {
    float dots[N] = {};
    for (unsigned k = 0; k < 8; ++k)
      for (unsigned n = 0; n < N; ++n) dots[n] += a.block[m].mantissas[k] * columns[k][n];
    for (unsigned n = 0; n < N; ++n)
      acc.lanes[m * N + n] = flush_denormal(float(acc.lanes[m * N + n] + dots[n] * units[n] * a.block[m].unit()));
  }
  return acc;
}

// Where a stream of block vectors stands. It needs no alignment.
template <typename T, unsigned N> class BlockStream {
public:
  using vector_type = aie::block_vector<T, N>;
  AIEFOLD_INLINE void seek(int vectors) { seek_byte(vectors * int(sizeof(vector_type))); }
  AIEFOLD_INLINE void seek_byte(int bytes) { position += bytes; }

protected:
  AIEFOLD_INLINE explicit BlockStream(const T *start) : position((uint8 *)start) {}
  AIEFOLD_INLINE uint8 *next() { return seek(1), position - sizeof(vector_type); }
  uint8 *position;
};

} // namespace aiefold

namespace aie {

template <typename T, unsigned N> struct block_vector {
  static_assert(aiefold::OneOf<T, bfp16ebs8> && !aiefold::is_aie2,
                "aie::block_vector needs bfp16ebs8, and AIE2P (npu2)");
  using value_type = T;

  static constexpr unsigned size() { return N; }
  static constexpr unsigned block_size() { return 8; }
  static constexpr unsigned blocks() { return N / 8; }
  static constexpr unsigned bytes() { return N / 8 * 9; }
  static constexpr unsigned memory_bytes() { return bytes(); }

  AIEFOLD_INLINE static block_vector encode(const accum<accfloat, N> &acc) { return aiefold::encode_blocks(acc); }
  AIEFOLD_INLINE accum<accfloat, N> decode() const { return aiefold::decode_blocks(*this); }

  aiefold::Block block[N / 8];
};

// The third parameter names a memory bank, which changes no result.
template <typename T, unsigned N, auto = 0> struct block_vector_input_buffer_stream : aiefold::BlockStream<T, N> {
  AIEFOLD_INLINE block_vector_input_buffer_stream(const T *start) : aiefold::BlockStream<T, N>(start) {}
  AIEFOLD_INLINE block_vector<T, N> pop() { return aiefold::load<block_vector<T, N>>(this->next(), 1); }
  AIEFOLD_INLINE block_vector<T, N> pop_seek(int vectors) {
    const block_vector<T, N> v = pop();
    return this->seek(vectors), v;
  }
  AIEFOLD_INLINE auto &operator>>(block_vector<T, N> &v) { return v = pop(), *this; }
};

template <typename T, unsigned N, auto = 0> struct block_vector_output_buffer_stream : aiefold::BlockStream<T, N> {
  AIEFOLD_INLINE block_vector_output_buffer_stream(T *start) : aiefold::BlockStream<T, N>(start) {}
  AIEFOLD_INLINE void push(const block_vector<T, N> &v) { aiefold::store(this->next(), v, 1); }
  AIEFOLD_INLINE void push_seek(const block_vector<T, N> &v, int vectors) { push(v), this->seek(vectors); }
  AIEFOLD_INLINE auto &operator<<(const block_vector<T, N> &v) { return push(v), *this; }
};

template <typename T, unsigned N> using bfp_vector = block_vector<T, N>;
template <typename T, unsigned N, auto Bank = 0>
using block_vector_restrict_input_buffer_stream = block_vector_input_buffer_stream<T, N, Bank>;
template <typename T, unsigned N, auto Bank = 0>
using block_vector_restrict_output_buffer_stream = block_vector_output_buffer_stream<T, N, Bank>;

} // namespace aie

#if __AIE_ARCH__ == 21
using v64bfp16ebs8 = aie::block_vector<bfp16ebs8, 64>;
using v128bfp16ebs8 = aie::block_vector<bfp16ebs8, 128>;
AIEFOLD_INLINE v64bfp16ebs8 to_v64bfp16ebs8(const std::same_as<v64accfloat> auto &acc) {
  return aiefold::encode_blocks(acc);
}
#endif
