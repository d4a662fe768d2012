// aie::mask: a bit for each lane, with lane 0 in the lowest.
#pragma once

#include "../vector.hpp"

namespace aie {

template <unsigned N> class mask {
  static constexpr unsigned word_count = (N + 31) / 32;

public:
  static constexpr unsigned size() { return N; }

  constexpr mask() = default;
  AIEFOLD_INLINE constexpr explicit mask(bool all) : mask(from_words([=](unsigned) { return all ? ~0u : 0; })) {}

  // The mask whose bit i is bit(i).
  template <typename F> [[gnu::flatten]] AIEFOLD_INLINE static constexpr mask generate(F bit) {
    return from_words([&](unsigned w) {
      uint32 word = 0;
      for (unsigned i = 0; i < (N < 32 ? N : 32); ++i) word |= uint32(bool(bit(32 * w + i))) << i;
      return word;
    });
  }

  // From and to a byte for each lane, on which the host can compute. One multiplication gathers or spreads eight.
  AIEFOLD_INLINE static mask from_flags(vector<uint8, N> flags) {
    uint64 eights[4 * word_count] = {};
    __builtin_memcpy(eights, &flags, N);
    return from_words([&](unsigned w) {
      uint32 word = 0;
      for (unsigned i = 0; i < 4; ++i) word |= uint32(eights[4 * w + i] * 0x0102040810204080 >> 56) << 8 * i;
      return word;
    });
  }
  // A set bit gives some byte other than 0.
  AIEFOLD_INLINE vector<uint8, N> to_flags() const {
    uint64 eights[4 * word_count];
    for (unsigned i = 0; i < 4 * word_count; ++i)
      eights[i] = uint8(words[i / 4] >> i % 4 * 8) * uint64(0x0101010101010101) & 0x8040201008040201;
    vector<uint8, N> flags;
    __builtin_memcpy(&flags, eights, N);
    return flags;
  }

  template <typename... Words> requires(sizeof...(Words) == word_count)
  AIEFOLD_INLINE static constexpr mask from_uint32(Words... given) {
    const uint32 all[] = {uint32(given)...};
    return from_words([&](unsigned w) { return all[w]; });
  }
  template <typename... Words> requires(sizeof...(Words) == (word_count + 1) / 2)
  AIEFOLD_INLINE static constexpr mask from_uint64(Words... given) {
    const uint64 all[] = {uint64(given)...};
    return from_words([&](unsigned w) { return all[w / 2] >> w % 2 * 32; });
  }
  template <typename... Masks> requires((Masks::size() + ...) == N)
  AIEFOLD_INLINE static constexpr mask from_masks(Masks... parts) {
    mask out;
    unsigned part = 0;
    return (out.insert(part++, parts), ...);
  }

  AIEFOLD_INLINE constexpr uint32 to_uint32(unsigned w = 0) const {
    return words[aiefold::checked_index(w, word_count, "mask word")];
  }
  AIEFOLD_INLINE constexpr uint64 to_uint64(unsigned w = 0) const requires(N >= 64) {
    return to_uint32(2 * w) | uint64(to_uint32(2 * w + 1)) << 32;
  }
  // The raw comparisons, which are the same functions here, give an integer.
  AIEFOLD_INLINE constexpr operator uint32() const requires(N <= 32) { return words[0]; }
  AIEFOLD_INLINE constexpr operator unsigned long long() const requires(N == 64) { return to_uint64(); }

  AIEFOLD_INLINE constexpr bool test(unsigned i) const { return words[word_of(i)] >> i % 32 & 1; }
  AIEFOLD_INLINE constexpr void set(unsigned i) { words[word_of(i)] |= 1u << i % 32; }
  AIEFOLD_INLINE constexpr void clear(unsigned i) { words[word_of(i)] &= ~(1u << i % 32); }

  AIEFOLD_INLINE constexpr unsigned count() const {
    unsigned ones = 0;
    for (uint32 word : words) ones += __builtin_popcount(word);
    return ones;
  }
  AIEFOLD_INLINE constexpr bool empty() const { return count() == 0; }
  AIEFOLD_INLINE constexpr bool full() const { return count() == N; }
  constexpr unsigned clz() const {
    unsigned zeros = 0;
    while (zeros < N && !test(N - 1 - zeros)) ++zeros;
    return zeros;
  }

  template <unsigned M> AIEFOLD_INLINE constexpr mask<M> extract(unsigned part) const {
    return mask<M>::generate([&](unsigned i) { return test(part * M + i); });
  }
  template <unsigned M> AIEFOLD_INLINE constexpr mask<M> get_submask(unsigned part) const { return extract<M>(part); }
  template <unsigned M> AIEFOLD_INLINE constexpr mask &insert(unsigned part, mask<M> m) {
    aiefold::checked_index(part, N / M, "mask part");
    return *this = generate([&](unsigned i) { return i / M == part ? m.test(i % M) : test(i); });
  }

  friend constexpr bool operator==(const mask &, const mask &) = default;
  AIEFOLD_INLINE constexpr mask operator~() const { return from_words([&](unsigned w) { return ~words[w]; }); }
  AIEFOLD_INLINE constexpr mask operator&(mask m) const {
    return from_words([&](unsigned w) { return words[w] & m.words[w]; });
  }
  AIEFOLD_INLINE constexpr mask operator|(mask m) const {
    return from_words([&](unsigned w) { return words[w] | m.words[w]; });
  }
  AIEFOLD_INLINE constexpr mask operator<<(std::integral auto n) const {
    return generate([&](unsigned i) { return i >= unsigned(n) && test(i - n); });
  }
  AIEFOLD_INLINE constexpr mask operator>>(std::integral auto n) const {
    return generate([&](unsigned i) { return unsigned(n) < N - i && test(i + n); });
  }
  AIEFOLD_INLINE constexpr mask &operator&=(mask m) { return *this = *this & m; }
  AIEFOLD_INLINE constexpr mask &operator|=(mask m) { return *this = *this | m; }
  AIEFOLD_INLINE constexpr mask &operator<<=(unsigned n) { return *this = *this << n; }
  AIEFOLD_INLINE constexpr mask &operator>>=(unsigned n) { return *this = *this >> n; }

private:
  template <typename F> [[gnu::flatten]] AIEFOLD_INLINE static constexpr mask from_words(F word) {
    mask out;
    for (unsigned w = 0; w < word_count; ++w) out.words[w] = uint32(word(w)) & (N < 32 ? (1u << N % 32) - 1 : ~0u);
    return out;
  }
  AIEFOLD_INLINE static constexpr unsigned word_of(unsigned i) { return aiefold::checked_index(i, N, "mask bit") / 32; }

  uint32 words[word_count] = {};
};

} // namespace aie
