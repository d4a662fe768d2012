// The smallest steps of a gather. SSE2 is part of every x86-64, so nothing is dispatched at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <emmintrin.h>

namespace aiefold {

struct Steps {
  size_t run_bytes, source_row, target_row;
};

// One run of consecutive bytes. A size of 0 is known only at run time.
template <size_t Bytes> struct Run {
  static void move(const uint8_t *from, uint8_t *to, Steps steps) {
    std::memcpy(to, from, Bytes ? Bytes : steps.run_bytes);
  }
};

// A short run from each of several rows, joined.
template <size_t Bytes, size_t Rows> struct Column {
  static void move(const uint8_t *from, uint8_t *to, Steps steps) {
#pragma GCC unroll 8
    for (size_t row = 0; row < Rows; ++row)
      std::memcpy(to + row * Bytes, from + row * steps.source_row, Bytes);
  }
};

template <size_t Bytes> inline void interleave(__m128i a, __m128i b, __m128i &low, __m128i &high) {
  if constexpr (Bytes == 1)
    low = _mm_unpacklo_epi8(a, b), high = _mm_unpackhi_epi8(a, b);
  else if constexpr (Bytes == 2)
    low = _mm_unpacklo_epi16(a, b), high = _mm_unpackhi_epi16(a, b);
  else
    low = _mm_unpacklo_epi32(a, b), high = _mm_unpackhi_epi32(a, b);
}

// A square of Side x Side elements, transposed in registers. A row is 8 or 16 bytes.
template <size_t Bytes, size_t Side> struct Square {
  static constexpr size_t row_bytes = Bytes * Side, registers = Side * row_bytes / 16;

  static void move(const uint8_t *from, uint8_t *to, Steps steps) {
    auto row = [&](size_t index) { return reinterpret_cast<const __m128i *>(from + index * steps.source_row); };
    // Interleaving the first half with the second, log2(Side) times, is a transpose.
    __m128i now[registers], next[registers], unused;
    for (size_t i = 0; i < registers; ++i) {
      if constexpr (row_bytes == 16)
        now[i] = _mm_loadu_si128(row(i));
      else
        interleave<Bytes>(_mm_loadl_epi64(row(i)), _mm_loadl_epi64(row(i + registers)), now[i], unused);
    }
    for (size_t rounds = registers; rounds > 1; rounds /= 2) {
      for (size_t i = 0; i < registers / 2; ++i)
        interleave<Bytes>(now[i], now[i + registers / 2], next[2 * i], next[2 * i + 1]);
      for (size_t i = 0; i < registers; ++i)
        now[i] = next[i];
    }
    for (size_t i = 0; i < Side; ++i)
      std::memcpy(to + i * steps.target_row, reinterpret_cast<const uint8_t *>(now) + i * row_bytes, row_bytes);
  }
};

// A move that fills whole cache lines, written past the cache: that saves reading each line before it is replaced.
// The move has 8 rows.
template <class Move, size_t Bytes> struct Streamed {
  static void move(const uint8_t *from, uint8_t *to, Steps steps) {
    __m128i staged[Bytes / 16];
    Move::move(from, reinterpret_cast<uint8_t *>(staged), {0, steps.source_row, Bytes / 8});
#pragma GCC unroll 16
    for (size_t i = 0; i < Bytes / 16; ++i)
      _mm_stream_si128(reinterpret_cast<__m128i *>(to) + i, staged[i]);
  }
};

struct StreamedRun {
  static void move(const uint8_t *from, uint8_t *to, Steps steps) {
    for (size_t i = 0; i < steps.run_bytes; i += 16)
      _mm_stream_si128(reinterpret_cast<__m128i *>(to + i),
                       _mm_loadu_si128(reinterpret_cast<const __m128i *>(from + i)));
  }
};

} // namespace aiefold
