// The element types of vectors, and what the templates need to know of them.
#pragma once

#include <stdint.h>

#include <type_traits>

using int8 = int8_t;
using int16 = int16_t;
using int32 = int32_t;
using int64 = int64_t;
using uint8 = uint8_t;
using uint16 = uint16_t;
using uint32 = uint32_t;
using uint64 = uint64_t;

struct bfloat16;

namespace aiefold {

// A vector holds two of these a byte, the first in the low half. Alone, and to pointer arithmetic, one is a byte.
template <bool Signed> struct nibble {
  nibble() = default;
  constexpr nibble(int value) : bits(value & 15) {}
  constexpr operator int() const { return Signed ? ((bits & 15) ^ 8) - 8 : bits & 15; }
  uint8 bits;
};

} // namespace aiefold

using int4 = aiefold::nibble<true>;
using uint4 = aiefold::nibble<false>;
using int4_t = int4;
using uint4_t = uint4;

namespace aiefold {

template <typename T, typename... Ts> concept OneOf = (std::is_same_v<T, Ts> || ...);
template <typename T> concept Nibble = OneOf<T, int4, uint4>;
template <typename T> concept Integer = Nibble<T> || OneOf<T, int8, int16, int32, uint8, uint16, uint32>;
template <typename T> concept Float = OneOf<T, float, bfloat16>;
template <typename T> concept Element = Integer<T> || Float<T>;

template <typename T> constexpr unsigned bits_of = Nibble<T> ? 4 : 8 * sizeof(T);
template <typename T> constexpr bool is_signed = Float<T> || OneOf<T, int4> || std::is_signed_v<T>;

template <unsigned Bits, typename T4, typename T8, typename T16, typename T32>
using by_width = std::conditional_t<Bits <= 8, std::conditional_t<Bits == 4, T4, T8>,
                                    std::conditional_t<Bits == 16, T16, T32>>;
template <unsigned Bits, bool Signed>
using integer = std::conditional_t<Signed, by_width<Bits, int4, int8, int16, int32>,
                                   by_width<Bits, uint4, uint8, uint16, uint32>>;

// For a static_assert that fires only in the branch or template that is used.
template <typename...> constexpr bool never = false;

} // namespace aiefold
