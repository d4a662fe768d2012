// aie::vector. It has the size, layout and alignment of the hardware's, since kernels cast their buffers to it.
#pragma once

#include <concepts>
#include <initializer_list>
#include <tuple>
#include <utility>

#include "core.h"
#include "elements.hpp"

// The bank that a pointer is promised to point into, which only helps the AIE compiler to schedule.
enum class aie_dm_resource { none, a, b, c, d, stack, ab, ac, ad, bc, bd, cd };

namespace aie {

constexpr unsigned vector_decl_align = __AIE_ARCH__ == 20 ? 32 : 64;
template <typename T> constexpr unsigned native_vector_length_v = 512 / aiefold::bits_of<T>;

} // namespace aie

namespace aiefold {

// Vectors and accumulators: a cast between two of one size keeps the bits.
template <typename R> concept Register = std::is_class_v<R> && requires { R::bits(); };

constexpr unsigned alignment_for(unsigned bytes) {
  return bytes < aie::vector_decl_align ? bytes : aie::vector_decl_align;
}

AIEFOLD_INLINE constexpr unsigned checked_index(unsigned index, unsigned count, const char *what) {
  if (index >= count) [[unlikely]] fault("uses %s %d of a vector that has %u", what, int(index), count);
  return index;
}

// What `v[i]` gives for half a byte.
template <Nibble T> struct nibble_ref {
  AIEFOLD_INLINE operator T() const { return T(byte >> shift); }
  AIEFOLD_INLINE operator int() const { return T(byte >> shift); }
  AIEFOLD_INLINE void operator=(T value) { byte = (byte & ~(15 << shift)) | (value.bits & 15) << shift; }
  AIEFOLD_INLINE void operator=(const nibble_ref &other) { *this = other.operator T(); }
  uint8 &byte;
  unsigned shift;
};

} // namespace aiefold

namespace aie {

template <aiefold::Element T, unsigned N = native_vector_length_v<T>> class vector {
  static_assert(N > 0 && (N & (N - 1)) == 0, "aie::vector: the number of lanes must be a power of two");
  static constexpr bool packed = aiefold::Nibble<T>;
  static constexpr unsigned lane_bits = aiefold::bits_of<T>, size_bytes = N * lane_bits / 8;
  template <unsigned Bits> using resized = aiefold::integer<Bits, aiefold::is_signed<T>>;

public:
  using value_type = T;
  using native_type = vector;
  using storage_t = vector;

  static constexpr unsigned size() { return N; }
  static constexpr unsigned type_bits() { return lane_bits; }
  static constexpr unsigned bits() { return 8 * size_bytes; }
  static constexpr unsigned bytes() { return size_bytes; }
  static constexpr bool is_signed() { return aiefold::is_signed<T>; }
  static constexpr bool is_integral() { return aiefold::Integer<T>; }
  static constexpr bool is_floating_point() { return aiefold::Float<T>; }
  static constexpr bool is_real() { return true; }
  static constexpr bool is_complex() { return false; }

  vector() = default;

  // The first lanes; the others are zero.
  template <typename... Rest> requires(sizeof...(Rest) < N && (std::is_convertible_v<Rest, T> && ...))
  AIEFOLD_INLINE constexpr explicit vector(T first, Rest... rest) : lanes{} {
    unsigned i = 0;
    set(first, i++), (set(T(rest), i++), ...);
  }
  AIEFOLD_INLINE constexpr vector(std::initializer_list<T> first) : lanes{} {
    for (unsigned i = 0; i < first.size(); ++i) set(first.begin()[i], i);
  }

  // Peano converts between raw vectors of one size without a cast, which kernels use to change the sign or width.
  template <aiefold::Register R> requires(sizeof(R) == size_bytes)
  AIEFOLD_INLINE explicit(!is_integral() || !aiefold::Integer<typename R::value_type>) vector(const R &other) {
    __builtin_memcpy((void *)lanes, &other, size_bytes);
  }

  // The vector whose lane i is value(i).
  template <typename F> [[gnu::flatten]] AIEFOLD_INLINE static vector generate(F value) {
    vector out;
    if constexpr (packed)
      for (unsigned i = 0; i < N; i += 2) out.lanes[i / 2] = T(value(i)).bits | T(value(i + 1)).bits << 4;
    else
      for (unsigned i = 0; i < N; ++i) out.lanes[i] = T(value(i));
    return out;
  }

  // For an index that is known to be in range.
  AIEFOLD_INLINE constexpr T lane(unsigned i) const {
    if constexpr (packed) return T(lanes[i / 2] >> i % 2 * 4);
    else return lanes[i];
  }

  AIEFOLD_INLINE constexpr T get(unsigned i) const { return lane(aiefold::checked_index(i, N, "lane")); }
  AIEFOLD_INLINE constexpr void set(T value, unsigned i) { (*this)[i] = value; }
  AIEFOLD_INLINE constexpr T operator[](unsigned i) const { return get(i); }
  AIEFOLD_INLINE constexpr decltype(auto) operator[](unsigned i) {
    aiefold::checked_index(i, N, "lane");
    if constexpr (packed) return aiefold::nibble_ref<T>{lanes[i / 2], i % 2 * 4};
    else return (lanes[i]);
  }
  AIEFOLD_INLINE decltype(auto) elem_ref(unsigned i) { return (*this)[i]; }
  AIEFOLD_INLINE T elem_ref(unsigned i) const { return get(i); }
  AIEFOLD_INLINE T elem_const_ref(unsigned i) const { return get(i); }

  AIEFOLD_INLINE vector &push(T value) {
    return *this = generate([old = *this, value](unsigned i) { return i ? old.lane(i - 1) : value; });
  }

  AIEFOLD_INLINE vector to_native() const { return *this; }
  template <typename To> AIEFOLD_INLINE auto cast_to() const {
    return vector<To, bits() / aiefold::bits_of<To>>(*this);
  }

  template <unsigned M> requires(M <= N) AIEFOLD_INLINE vector<T, M> extract(unsigned part) const {
    vector<T, M> out;
    __builtin_memcpy((void *)&out, (const char *)lanes + offset_of_part<M>(part), sizeof out);
    return out;
  }
  template <unsigned M> requires(M <= N) AIEFOLD_INLINE vector &insert(unsigned part, const vector<T, M> &v) {
    __builtin_memmove((char *)lanes + offset_of_part<M>(part), &v, sizeof v);
    return *this;
  }
  template <unsigned... M> requires((M + ...) == N) AIEFOLD_INLINE vector &upd_all(vector<T, M>... parts) {
    unsigned part = 0;
    return (insert(part++, parts), ...);
  }
  template <unsigned M> AIEFOLD_INLINE auto split() const {
    return [&]<size_t... Part>(std::index_sequence<Part...>) {
      return std::tuple(this->extract<M>(Part)...);
    }(std::make_index_sequence<N / M>());
  }

  // Lanes that the hardware leaves undefined are zero, here and in every other operation.
  template <unsigned M> AIEFOLD_INLINE vector<T, M> grow(unsigned part = 0) const {
    return vector<T, M>{}.insert(part, *this);
  }
  template <unsigned M> requires(M >= N) AIEFOLD_INLINE vector<T, M> grow_replicate() const {
    return vector<T, M>::generate([v = *this](unsigned i) { return v.lane(i % N); });
  }
  template <unsigned M> AIEFOLD_INLINE vector<T, M> grow_extract(unsigned part) const {
    if constexpr (M > N) return grow<M>();
    else return extract<M>(part);
  }

  template <aie_dm_resource = aie_dm_resource::none> AIEFOLD_INLINE void load(const T *from) {
    *this = aiefold::load<vector>(from, alignof(vector));
  }
  template <aie_dm_resource = aie_dm_resource::none> AIEFOLD_INLINE void store(T *to) const {
    aiefold::store(to, *this, alignof(vector));
  }
  // `aligned_lanes` promises some alignment. From 16 bytes on, the hardware's code can rely on it.
  template <aie_dm_resource = aie_dm_resource::none>
  AIEFOLD_INLINE void load_unaligned(const T *from, unsigned aligned_lanes = 1) {
    *this = aiefold::load<vector>(from, promised_alignment(aligned_lanes));
  }
  template <aie_dm_resource = aie_dm_resource::none>
  AIEFOLD_INLINE void store_unaligned(T *to, unsigned aligned_lanes = 1) const {
    aiefold::store(to, *this, promised_alignment(aligned_lanes));
  }

  template <aiefold::Integer To = resized<lane_bits * 2>>
    requires(aiefold::Integer<T> && aiefold::bits_of<To> > lane_bits)
  AIEFOLD_INLINE vector<To, N> unpack() const {
    return vector<To, N>::generate([v = *this](unsigned i) { return int64(v.lane(i)); });
  }
  template <typename To = resized<lane_bits * 2>> AIEFOLD_INLINE vector<To, N> unpack_sign(bool sign) const {
    return sign ? cast_to<aiefold::integer<lane_bits, true>>().template unpack<To>()
                : cast_to<aiefold::integer<lane_bits, false>>().template unpack<To>();
  }

  // These saturate by the core's mode, and so are defined in api/scaling.hpp.
  template <typename To = resized<lane_bits / 2>> vector<To, N> pack() const;
  template <typename To = resized<lane_bits / 2>> vector<To, N> pack_sign(bool sign) const;

  alignas(aiefold::alignment_for(size_bytes)) std::conditional_t<packed, uint8, T> lanes[packed ? N / 2 : N];

private:
  template <unsigned M> AIEFOLD_INLINE static unsigned offset_of_part(unsigned part) {
    return aiefold::checked_index(part, N / M, "part") * sizeof(vector<T, M>);
  }
  AIEFOLD_INLINE static unsigned promised_alignment(unsigned aligned_lanes) {
    const unsigned bytes = aligned_lanes * lane_bits / 8;
    return bytes < 16 ? 1 : bytes < alignof(vector) ? bytes : alignof(vector);
  }
};

} // namespace aie

namespace aiefold {

template <typename V> constexpr bool is_vector = false;
template <typename T, unsigned N> constexpr bool is_vector<aie::vector<T, N>> = true;
template <typename V> concept Vector = is_vector<V>;

} // namespace aiefold
