// The shuffle and shift units, which make one register of 512 bits out of two.
#pragma once

#include "../api/reshape.hpp"

// Mode T<bits>_<rows>x<columns> transposes matrices of that shape. Where one fills both registers, _lo and _hi give the
// halves of the result. Smaller ones lie one after another in the first register.
#define AIEFOLD_SHUFFLE_MODES(WHOLE, HALVES)                                                                           \
  HALVES(0, 8, 64, 2) HALVES(2, 16, 32, 2) HALVES(4, 32, 16, 2) HALVES(6, 64, 8, 2) HALVES(8, 128, 4, 2)               \
  HALVES(10, 256, 2, 2) HALVES(12, 128, 2, 4) HALVES(14, 64, 2, 8) HALVES(16, 32, 2, 16) HALVES(18, 16, 2, 32)         \
  HALVES(20, 8, 2, 64) HALVES(22, 512, 1, 2) HALVES(24, 16, 16, 4) HALVES(26, 16, 4, 16) WHOLE(28, 16, 8, 4)           \
  WHOLE(29, 16, 4, 8) HALVES(30, 32, 8, 4) HALVES(32, 32, 4, 8) WHOLE(34, 32, 4, 4) WHOLE(35, 8, 8, 8)                 \
  WHOLE(36, 8, 16, 4) WHOLE(37, 8, 4, 16) WHOLE(39, 16, 4, 4) WHOLE(40, 16, 4, 2) WHOLE(41, 16, 2, 4)                  \
  WHOLE(42, 16, 8, 2) WHOLE(43, 16, 2, 8) WHOLE(44, 16, 16, 2) WHOLE(45, 16, 2, 16) WHOLE(46, 8, 8, 4)                 \
  WHOLE(47, 8, 4, 8) AIEFOLD_AIE2P_MODES(WHOLE, HALVES)
#if __AIE_ARCH__ == 21
#define AIEFOLD_AIE2P_MODES(WHOLE, HALVES)                                                                             \
  WHOLE(48, 32, 8, 2) WHOLE(49, 32, 2, 8) WHOLE(50, 64, 4, 2) WHOLE(51, 64, 2, 4) HALVES(52, 16, 8, 8)
#else
#define AIEFOLD_AIE2P_MODES(WHOLE, HALVES)
#endif

#define AIEFOLD_NAME(name, code) name = code, shuffle_##name = code,
#define AIEFOLD_WHOLE(code, bits, rows, columns) AIEFOLD_NAME(T##bits##_##rows##x##columns, code)
#define AIEFOLD_HALVES(code, bits, rows, columns)                                                                      \
  AIEFOLD_WHOLE(code, bits, rows, columns)                                                                             \
  AIEFOLD_NAME(T##bits##_##rows##x##columns##_lo, code) AIEFOLD_NAME(T##bits##_##rows##x##columns##_hi, code + 1)
// Interleaving is the transpose of two rows, and taking apart that of two columns.
#define AIEFOLD_INTERLEAVE(bits, twice, count)                                                                         \
  INTLV_lo_##bits##o##twice = T##bits##_2x##count##_lo, INTLV_hi_##bits##o##twice,                                     \
  DINTLV_lo_##bits##o##twice = T##bits##_##count##x2_lo, DINTLV_hi_##bits##o##twice,
enum eShuffleMode : unsigned {
  AIEFOLD_SHUFFLE_MODES(AIEFOLD_WHOLE, AIEFOLD_HALVES)
  AIEFOLD_INTERLEAVE(8, 16, 64) AIEFOLD_INTERLEAVE(16, 32, 32) AIEFOLD_INTERLEAVE(32, 64, 16)
  AIEFOLD_INTERLEAVE(64, 128, 8) AIEFOLD_INTERLEAVE(128, 256, 4) AIEFOLD_INTERLEAVE(256, 512, 2)
  AIEFOLD_NAME(T16_1x2_flip, 38) // swaps neighbours
};
#undef AIEFOLD_INTERLEAVE
#undef AIEFOLD_HALVES
#undef AIEFOLD_WHOLE
#undef AIEFOLD_NAME

namespace aiefold {

template <typename R> concept Register512 = Register<R> && sizeof(R) == 64;

template <unsigned Bytes, unsigned Rows, unsigned Columns, typename Pair>
AIEFOLD_UNCHECKED aie::vector<uint8, 64> transposed_half(Pair both, unsigned half) {
  aie::vector<uint8, 64> out;
  for (unsigned i = 0; i < 64 / Bytes; ++i) {
    const unsigned to = half * 64 / Bytes + i, within = to % (Rows * Columns);
    const unsigned from = to - within + within % Rows * Columns + within / Rows;
    __builtin_memcpy(out.lanes + i * Bytes, both.lanes + from * Bytes, Bytes);
  }
  return out;
}

} // namespace aiefold

template <aiefold::Register512 R, aiefold::Register512 R2> AIEFOLD_INLINE R shuffle(R a, R2 b, unsigned mode) {
  const auto both = aie::concat(aie::vector_cast<uint8>(a), aie::vector_cast<uint8>(b));
  const auto words = aie::vector_cast<uint16>(a);
#define AIEFOLD_WHOLE(code, bits, rows, columns)                                                                       \
  case code: return __builtin_bit_cast(R, (aiefold::transposed_half<bits / 8, rows, columns>(both, mode - code)));
#define AIEFOLD_HALVES(code, ...) case code + 1: AIEFOLD_WHOLE(code, __VA_ARGS__)
  switch (mode) {
    AIEFOLD_SHUFFLE_MODES(AIEFOLD_WHOLE, AIEFOLD_HALVES)
  case T16_1x2_flip: return __builtin_bit_cast(R, words.generate([&](unsigned i) { return words.lane(i ^ 1); }));
  default: aiefold::fault("shuffles in mode %u, which aiefold does not implement for this device", mode);
  }
#undef AIEFOLD_HALVES
#undef AIEFOLD_WHOLE
}

template <aiefold::Register512 R> AIEFOLD_INLINE R shuffle(R a, unsigned mode) { return shuffle(a, R{}, mode); }

// 64 bytes of a followed by b.
template <aiefold::Register512 R> AIEFOLD_INLINE R shift_bytes(R a, R b, unsigned first_byte) {
  return __builtin_bit_cast(R, aiefold::window(aie::vector_cast<uint8>(a), aie::vector_cast<uint8>(b), first_byte));
}

template <aiefold::Register512 R> AIEFOLD_INLINE R shift(R a, R b, unsigned first_lane) {
  return shift_bytes(a, b, first_lane * 64 / R::size());
}

#undef AIEFOLD_AIE2P_MODES
#undef AIEFOLD_SHUFFLE_MODES
