// aie::accum, and the ways between it and a vector: upshift (ups) and shift-round-saturate (srs).
#pragma once

#include <tuple>

#include "../vector.hpp"
#include "bfloat16.hpp"

struct acc32 { using lane = int32; };
struct acc64 { using lane = int64; };
struct accfloat { using lane = float; };
struct accauto {};
// A tag asks for at least so many bits, and the hardware has two widths.
using acc16 = acc32;
using acc24 = acc32;
using acc40 = acc64;
using acc48 = acc64;
using acc56 = acc64;

struct bfp16ebs8;

namespace aiefold {

template <typename Tag> concept AccumTag = OneOf<Tag, acc32, acc64, accfloat>;

} // namespace aiefold

namespace aie {

template <aiefold::AccumTag Tag, unsigned N> class accum;
template <typename T, unsigned N> struct block_vector;

} // namespace aie

namespace aiefold {

AIEFOLD_INLINE void check_shift(int shift, int lowest) {
  if (shift < lowest || shift > 63) [[unlikely]]
    fault("shifts an accumulator by %d bits, which is outside %d to 63", shift, lowest);
}

// Bits that leave at the top still count for saturation.
AIEFOLD_INLINE int64 shift_up(int64 value, int shift, unsigned saturation) {
  const int64 shifted = value << shift;
  return (saturation & 1) && shifted >> shift != value ? (value >> 63) ^ INT64_MAX : shifted;
}

template <typename Tag, typename T, unsigned N>
AIEFOLD_UNCHECKED aie::accum<Tag, N> upshift(aie::vector<T, N> v, int shift) {
  static_assert(Float<T> == OneOf<Tag, accfloat>, "aie::accum: accfloat takes only floats, and acc64 only integers");
  using Lane = typename Tag::lane;
  aie::accum<Tag, N> out;
  // From 32 bits to 32 the API only moves the lanes, and ignores the shift.
  if (Float<T> || shift == 0 || bits_of<T> == bits_of<Lane>) {
    for (unsigned i = 0; i < N; ++i) out.lanes[i] = v.get(i);
  } else if constexpr (Integer<T>) {
    check_shift(shift, 0);
    const unsigned mode = saturation();
    const Limits<Lane> limits(mode);
    for (unsigned i = 0; i < N; ++i) out.lanes[i] = limits(shift_up(v.get(i), shift, mode));
  }
  return out;
}

template <typename T, typename Tag, unsigned N>
AIEFOLD_UNCHECKED aie::vector<T, N> shift_round_saturate(aie::accum<Tag, N> acc, int shift) {
  static_assert(Float<T> == OneOf<Tag, accfloat>, "aie::accum: accfloat gives only floats, and acc64 only integers");
  T lanes[N];
  if constexpr (bits_of<T> == bits_of<typename Tag::lane>) {
    for (unsigned i = 0; i < N; ++i) lanes[i] = acc.lanes[i];
  } else if constexpr (Float<T>) {
    const unsigned mode = rounding();
    for (unsigned i = 0; i < N; ++i) lanes[i].bits = round_to_bfloat16(acc.lanes[i], mode);
  } else {
    check_shift(shift, -4);
    const Modes mode = modes();
    const Limits<T> limits(mode.saturation);
    if (shift == 0 && mode.saturation == 0)
      for (unsigned i = 0; i < N; ++i) lanes[i] = T(acc.lanes[i]);
    else if (shift >= 0)
      for (unsigned i = 0; i < N; ++i) lanes[i] = limits(shift_round<int64>(acc.lanes[i], shift, mode.rounding));
    else
      for (unsigned i = 0; i < N; ++i) lanes[i] = limits(shift_up(acc.lanes[i], -shift, mode.saturation));
  }
  aie::vector<T, N> out;
  if constexpr (Nibble<T>)
    for (unsigned i = 0; i < N; i += 2) out.lanes[i / 2] = lanes[i].bits | lanes[i + 1].bits << 4;
  else
    __builtin_memcpy(out.lanes, lanes, sizeof lanes);
  return out;
}

} // namespace aiefold

namespace aie {

template <aiefold::AccumTag Tag, unsigned N> class accum {
  static constexpr bool floating = aiefold::OneOf<Tag, accfloat>;
  // Peano lets an acc32 stand for an accfloat, and keeps the bits.
  template <typename T> static constexpr bool moves_bits = aiefold::Float<T> && aiefold::OneOf<Tag, acc32>;

public:
  using value_type = Tag;
  using storage_t = accum;

  static constexpr unsigned size() { return N; }
  static constexpr unsigned accum_bits() { return 8 * sizeof(typename Tag::lane); }
  static constexpr unsigned value_bits() { return accum_bits(); }
  static constexpr unsigned bits() { return N * accum_bits(); }
  static constexpr bool is_floating_point() { return floating; }
  static constexpr bool is_real() { return true; }
  static constexpr bool is_complex() { return false; }

  accum() = default;

  template <typename T> requires(aiefold::Float<T> == floating)
  AIEFOLD_INLINE explicit accum(const vector<T, N> &v, int shift = 0) : accum(aiefold::upshift<Tag>(v, shift)) {}
  template <typename T> AIEFOLD_INLINE explicit accum(const block_vector<T, N> &v) : accum(v.decode()) {}

  // A cast from any other register of the same size keeps the bits.
  template <aiefold::Register R> requires(sizeof(R) == N * sizeof(typename Tag::lane))
  AIEFOLD_INLINE explicit accum(const R &other) { __builtin_memcpy(lanes, &other, sizeof lanes); }

  template <typename T> AIEFOLD_INLINE void from_vector(const vector<T, N> &v, int shift = 0) {
    if constexpr (moves_bits<T>) *this = accum(aiefold::upshift<accfloat>(v, shift));
    else *this = aiefold::upshift<Tag>(v, shift);
  }
  template <typename T> AIEFOLD_INLINE void from_vector(const block_vector<T, N> &v) { *this = v.decode(); }
  template <typename T> AIEFOLD_INLINE void from_vector_sign(const vector<T, N> &v, bool is_signed, int shift = 0) {
    if (is_signed) from_vector(v.template cast_to<aiefold::integer<aiefold::bits_of<T>, true>>(), shift);
    else from_vector(v.template cast_to<aiefold::integer<aiefold::bits_of<T>, false>>(), shift);
  }
  template <typename T> AIEFOLD_INLINE accum &operator=(const vector<T, N> &v) { return from_vector(v), *this; }

  template <typename T = float> AIEFOLD_INLINE auto to_vector(int shift = 0) const {
    if constexpr (aiefold::OneOf<T, bfp16ebs8>) return block_vector<T, N>::encode(*this);
    else if constexpr (moves_bits<T>) return cast_to<accfloat>().template to_vector<T>();
    else return aiefold::shift_round_saturate<T>(*this, shift);
  }
  template <typename T> AIEFOLD_INLINE vector<T, N> to_vector_sign(bool is_signed, int shift = 0) const {
    if (is_signed) return to_vector<aiefold::integer<aiefold::bits_of<T>, true>>(shift).template cast_to<T>();
    return to_vector<aiefold::integer<aiefold::bits_of<T>, false>>(shift).template cast_to<T>();
  }
  template <aiefold::Float T> requires floating AIEFOLD_INLINE operator vector<T, N>() const { return to_vector<T>(); }

  AIEFOLD_INLINE accum to_native() const { return *this; }
  template <typename To> AIEFOLD_INLINE auto cast_to() const {
    return accum<To, sizeof lanes / sizeof(typename To::lane)>(*this);
  }

  template <unsigned M> AIEFOLD_INLINE accum<Tag, M> extract(unsigned part) const {
    accum<Tag, M> out;
    __builtin_memcpy(out.lanes, lanes + first_lane<M>(part), sizeof out);
    return out;
  }
  template <unsigned M> AIEFOLD_INLINE accum &insert(unsigned part, const accum<Tag, M> &acc) {
    __builtin_memcpy(lanes + first_lane<M>(part), acc.lanes, sizeof acc);
    return *this;
  }
  template <unsigned M> AIEFOLD_INLINE accum<Tag, M> grow() const { return accum<Tag, M>{}.insert(0, *this); }
  template <unsigned M> AIEFOLD_INLINE accum<Tag, M> grow_replicate() const {
    accum<Tag, M> out;
    for (unsigned part = 0; part < M / N; ++part) out.insert(part, *this);
    return out;
  }
  template <unsigned M> AIEFOLD_INLINE accum<Tag, M> grow_extract(unsigned part) const {
    if constexpr (M > N) return grow<M>();
    else return extract<M>(part);
  }
  template <unsigned M> auto split() const {
    return [&]<size_t... Part>(std::index_sequence<Part...>) {
      return std::tuple(extract<M>(Part)...);
    }(std::make_index_sequence<N / M>());
  }

  typename Tag::lane lanes[N];

private:
  template <unsigned M> AIEFOLD_INLINE static unsigned first_lane(unsigned part) {
    static_assert(M <= N, "aie::accum: a part cannot be larger than the whole");
    if (part >= N / M) [[unlikely]] aiefold::fault("uses part %u of an accumulator that has %u", part, N / M);
    return part * M;
  }
};

template <aiefold::AccumTag Tag, unsigned N = 512 / aiefold::bits_of<typename Tag::lane>>
AIEFOLD_INLINE accum<Tag, N> zeros() { return {}; }

template <typename Tag, unsigned N, std::same_as<accum<Tag, N>>... Rest>
AIEFOLD_INLINE auto concat(const accum<Tag, N> &first, const Rest &...rest) {
  auto out = first.template grow<N * (1 + sizeof...(Rest))>();
  unsigned part = 0;
  (out.insert(++part, rest), ...);
  return out;
}

} // namespace aie

#define AIEFOLD_RAW_ACCUM(name, Tag, N)                                                                                \
  using name = aie::accum<Tag, N>;                                                                                     \
  template <typename Acc = name> AIEFOLD_INLINE Acc undef_##name() { return {}; }                                      \
  template <typename Acc = name> AIEFOLD_INLINE Acc broadcast_zero_to_##name() { return {}; }                          \
  template <unsigned M> AIEFOLD_INLINE auto extract_##name(const aie::accum<Tag, M> &acc, int part) {                  \
    return acc.template extract<N>(part);                                                                              \
  }                                                                                                                    \
  template <unsigned M> AIEFOLD_INLINE auto set_##name(int part, const aie::accum<Tag, M> &acc) {                      \
    return name{}.insert(part, acc);                                                                                   \
  }
#define AIEFOLD_RAW_ACCUMS(N)                                                                                          \
  AIEFOLD_RAW_ACCUM(v##N##acc32, acc32, N) AIEFOLD_RAW_ACCUM(v##N##acc64, acc64, N)                                    \
  AIEFOLD_RAW_ACCUM(v##N##accfloat, accfloat, N)
AIEFOLD_RAW_ACCUMS(4)
AIEFOLD_RAW_ACCUMS(8)
AIEFOLD_RAW_ACCUMS(16)
AIEFOLD_RAW_ACCUMS(32)
AIEFOLD_RAW_ACCUMS(64)
#undef AIEFOLD_RAW_ACCUMS
#undef AIEFOLD_RAW_ACCUM
