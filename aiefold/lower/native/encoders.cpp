#include "encoders.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <immintrin.h>
#include <limits>
#include <stdexcept>

namespace aiefold {
namespace {

// A batch is read twice, and stays in the first-level cache.
constexpr size_t least_group = 32, batch_values = 2048, batch_groups = batch_values / least_group;
constexpr uint32_t exponent_bits = 0x7F800000;

struct Eight {
  __m128 low, high;
};

__m128i load(const uint8_t *from) { return _mm_loadu_si128(reinterpret_cast<const __m128i *>(from)); }
void store(uint8_t *to, __m128i bytes) { _mm_storeu_si128(reinterpret_cast<__m128i *>(to), bytes); }

template <size_t ItemBytes> Eight load_eight(const uint8_t *from) {
  __m128i first = load(from), zero = _mm_setzero_si128();
  if constexpr (ItemBytes == 2)
    return {_mm_castsi128_ps(_mm_unpacklo_epi16(zero, first)), _mm_castsi128_ps(_mm_unpackhi_epi16(zero, first))};
  else
    return {_mm_castsi128_ps(first), _mm_castsi128_ps(load(from + 16))};
}

// Without sign and mantissa a NaN is infinity, so a maximum cannot lose it.
__m128 largest_powers(Eight values) {
  __m128 mask = _mm_castsi128_ps(_mm_set1_epi32(exponent_bits));
  return _mm_max_ps(_mm_and_ps(values.low, mask), _mm_and_ps(values.high, mask));
}

__m128 power_of_two(int exponent) { return _mm_castsi128_ps(_mm_set1_epi32((exponent + 127) << 23)); }

float nearest_bfloat16(float value) {
  uint32_t bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
}

void store_bfloat16(uint8_t *to, float value) {
  uint16_t bits = std::bit_cast<uint32_t>(value) >> 16;
  std::memcpy(to, &bits, 2);
}

// The sanitizer's build takes the other path, so that one machine tests both.
bool uses_avx2() {
#ifdef __SANITIZE_ADDRESS__
  return false;
#else
  return __builtin_cpu_supports("avx2");
#endif
}

void require(bool fits) {
  if (!fits)
    throw std::invalid_argument("the sizes of an encoder's arrays do not agree");
}

size_t count_units(Floats values, size_t unit_values) {
  require((values.item_bytes == 2 || values.item_bytes == 4) && values.bytes.size() % values.item_bytes == 0);
  require(unit_values && values.bytes.size() / values.item_bytes % unit_values == 0);
  return values.bytes.size() / values.item_bytes / unit_values;
}

// Whether work(unit) holds for every unit.
template <class Work> bool all_units(size_t units, Work work) {
  bool holds = true;
  for (size_t unit = 0; unit < units; ++unit)
    holds &= work(unit);
  return holds;
}

template <size_t ItemBytes, bool Floor> bool encode_block(const uint8_t *from, uint8_t *to) {
  Eight values = load_eight<ItemBytes>(from);
  __m128 power = largest_powers(values);
  power = _mm_max_ps(power, _mm_shuffle_ps(power, power, 0x4E));
  __m128i field = _mm_castps_si128(_mm_max_ps(power, _mm_shuffle_ps(power, power, 0xB1)));
  int exponent = _mm_cvtsi128_si32(field) >> 23;
  // 2^(133 - exponent) in two factors, since 2^133 is no float.
  __m128 first = _mm_castsi128_ps(_mm_sub_epi32(_mm_set1_epi32(exponent_bits), field)), second = power_of_two(5);
  if (exponent == 0) [[unlikely]]
    first = power_of_two(127), second = power_of_two(6);
  auto mantissas = [&](__m128 four) {
    __m128 scaled = _mm_mul_ps(_mm_mul_ps(four, first), second);
    __m128i nearest = _mm_cvtps_epi32(scaled);
    if constexpr (!Floor)
      return nearest;
    __m128i down = _mm_add_epi32(nearest, _mm_castps_si128(_mm_cmpgt_ps(_mm_cvtepi32_ps(nearest), scaled)));
    // A negative value that underflows is still -1. From an exponent of 32, mlir-aie's helper.h makes -0.0 that too.
    __m128i negative = exponent >= 32 ? _mm_srai_epi32(_mm_castps_si128(four), 31) : _mm_setzero_si128();
    return _mm_or_si128(down, _mm_and_si128(negative, _mm_cmpeq_epi32(down, _mm_setzero_si128())));
  };
  // Saturation turns +128 into 127.
  __m128i words = _mm_packs_epi32(mantissas(values.low), mantissas(values.high));
  to[0] = exponent;
  _mm_storel_epi64(reinterpret_cast<__m128i *>(to + 1), _mm_packs_epi16(words, words));
  return exponent != 255;
}

template <size_t ItemBytes, bool Floor> bool encode_blocks(const uint8_t *from, uint8_t *to, size_t count) {
  return all_units(count, [=](size_t block) {
    return encode_block<ItemBytes, Floor>(from + block * 8 * ItemBytes, to + block * 9);
  });
}

// encode_block for two blocks of bfloat16, to nearest: one in each half of a register.
[[gnu::target("avx2")]] bool encode_pairs_avx2(const uint8_t *from, uint8_t *to, size_t count) {
  bool finite = true;
  __m256i zero = _mm256_setzero_si256(), mask = _mm256_set1_epi16(exponent_bits >> 16);
  for (; count >= 2; count -= 2, from += 32, to += 18) {
    __m256i values = _mm256_loadu_si256(reinterpret_cast<const __m256i *>(from));
    __m256i field = _mm256_and_si256(values, mask);
    field = _mm256_max_epi16(field, _mm256_shuffle_epi32(field, 0x4E));
    field = _mm256_max_epi16(field, _mm256_shuffle_epi32(field, 0xB1));
    field = _mm256_max_epi16(field, _mm256_alignr_epi8(field, field, 2));
    // 2^(133 - exponent) is a float for exponents from 6.
    __m256i tiny = _mm256_cmpgt_epi16(_mm256_set1_epi16(6 << 7), field);
    __m256i rare = _mm256_or_si256(tiny, _mm256_cmpeq_epi16(field, mask));
    if (_mm256_movemask_epi8(rare)) [[unlikely]] {
      finite &= encode_blocks<2, false>(from, to, 2);
      continue;
    }
    __m256 factor = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_sub_epi32(_mm256_set1_epi32(260 << 7), field), 16));
    __m256 low = _mm256_mul_ps(_mm256_castsi256_ps(_mm256_unpacklo_epi16(zero, values)), factor);
    __m256 high = _mm256_mul_ps(_mm256_castsi256_ps(_mm256_unpackhi_epi16(zero, values)), factor);
    __m256i words = _mm256_packs_epi32(_mm256_cvtps_epi32(low), _mm256_cvtps_epi32(high));
    // Each half becomes the exponent, the mantissas, and 7 bytes that the next block replaces.
    __m256i mantissas = _mm256_packs_epi16(words, words);
    __m256i blocks = _mm256_alignr_epi8(mantissas, _mm256_slli_epi16(field, 1), 15);
    __m128i second = _mm256_extracti128_si256(blocks, 1);
    store(to, _mm256_castsi256_si128(blocks));
    if (count > 2)
      store(to + 9, second);
    else
      std::memcpy(to + 9, &second, 9);
  }
  return finite & encode_blocks<2, false>(from, to, count);
}

struct Groups {
  const uint8_t *values;
  uint8_t *codes, *scales, *offsets;
  size_t count, size;
};

// Maps a float's bits to an integer of the same order, and back. NaNs lie beyond the infinities.
template <class Bits> Bits ordered(Bits bits) {
  return bits ^ ((bits >> (8 * sizeof(Bits) - 1)) & std::numeric_limits<Bits>::max());
}

template <class Bits> float as_float(Bits bits) {
  return std::bit_cast<float>(uint32_t(bits) << (32 - 8 * sizeof(Bits)));
}

// Rounds a small value to nearest-even by pushing its fraction out of the mantissa.
int nearest_integer(float value) { return std::bit_cast<int>(value + 0x1.8p23f) - std::bit_cast<int>(0x1.8p23f); }

// Plain loops that the compiler vectorizes. Each step runs over all the groups, so that none waits for a division.
// Codes are chosen against the scale and minimum as they are stored, after rounding.
template <class Bits> [[gnu::always_inline]] inline bool quantize_groups(Groups groups, Formula formula) {
  auto bits_at = [&](size_t index) {
    Bits bits;
    std::memcpy(&bits, groups.values + index * sizeof bits, sizeof bits);
    return bits;
  };
  float lows[batch_groups], highs[batch_groups], divisors[batch_groups], minimums[batch_groups];
  int zeros[batch_groups], finite = 1;
  for (size_t g = 0; g < groups.count; ++g) {
    Bits low = std::numeric_limits<Bits>::max(), high = std::numeric_limits<Bits>::min();
    for (size_t i = 0; i < groups.size / least_group * least_group; ++i) {
      Bits key = ordered(bits_at(g * groups.size + i));
      low = key < low ? key : low, high = key > high ? key : high;
    }
    lows[g] = as_float(ordered(low)), highs[g] = as_float(ordered(high));
    finite &= std::isfinite(lows[g]) & std::isfinite(highs[g]);
  }
  if (!finite)
    return false;
  bool has_zero = formula == Formula::zero_point, is_signed = formula == Formula::twos_complement;
  for (size_t g = 0; g < groups.count; ++g) {
    float low = has_zero && lows[g] > 0 ? 0 : lows[g], high = has_zero && highs[g] < 0 ? 0 : highs[g];
    // Adding 0 clears the sign of -0.
    float scale = nearest_bfloat16((is_signed ? (high > -low ? high : low) / -8 : high / 15 - low / 15) + 0.0f);
    divisors[g] = scale != 0 ? scale : INFINITY;
    minimums[g] = formula == Formula::minimum ? nearest_bfloat16(low + 0.0f) : 0;
    zeros[g] = has_zero ? std::min(nearest_integer(-low / divisors[g]), 15) : is_signed ? 8 : 0;
    finite &= std::isfinite(minimums[g]);
    store_bfloat16(groups.scales + 2 * g, scale);
    store_bfloat16(groups.offsets + 2 * g, has_zero ? float(zeros[g]) : minimums[g]);
  }
  uintptr_t next_batch = reinterpret_cast<uintptr_t>(groups.values) + groups.count * groups.size * sizeof(Bits);
  for (size_t g = 0; g < groups.count; ++g) {
    float minimum = minimums[g], divisor = divisors[g], first = -zeros[g], last = 15 - zeros[g];
    uint8_t zero = zeros[g], flip = is_signed ? 8 : 0;
    for (size_t start = g * groups.size; start < (g + 1) * groups.size; start += least_group) {
      // The next batch arrives while this one is divided. A prefetch past the end does no harm.
      __builtin_prefetch(reinterpret_cast<const void *>(next_batch + start * sizeof(Bits)));
#pragma GCC ivdep
      for (size_t i = 0; i < least_group; ++i) {
        float steps = (as_float(bits_at(start + i)) - minimum) / divisor;
        steps = steps > first ? steps : first;
        groups.codes[start + i] = (nearest_integer(steps < last ? steps : last) + zero) ^ flip;
      }
    }
  }
  return finite;
}

template <class Bits> bool quantize_sse2(Groups groups, Formula formula) {
  return quantize_groups<Bits>(groups, formula);
}

template <class Bits> [[gnu::target("avx2")]] bool quantize_avx2(Groups groups, Formula formula) {
  return quantize_groups<Bits>(groups, formula);
}

} // namespace

bool encode_bfp16(Floats values, std::span<uint8_t> blocks, bool floor) {
  size_t count = count_units(values, 8);
  require(blocks.size() == count * 9);
  auto encode = values.item_bytes == 2 ? (floor ? encode_blocks<2, true> : encode_blocks<2, false>)
                                       : (floor ? encode_blocks<4, true> : encode_blocks<4, false>);
  if (values.item_bytes == 2 && !floor && uses_avx2())
    encode = encode_pairs_avx2;
  return encode(values.bytes.data(), blocks.data(), count);
}

bool quantize(Floats values, size_t group, Formula formula, std::span<uint8_t> codes, std::span<uint8_t> scales,
              std::span<uint8_t> offsets) {
  size_t count = count_units(values, group);
  require(group % least_group == 0 && codes.size() == count * group);
  require(scales.size() == count * 2 && offsets.size() == count * 2);
  auto run = values.item_bytes == 2 ? (uses_avx2() ? quantize_avx2<int16_t> : quantize_sse2<int16_t>)
                                    : (uses_avx2() ? quantize_avx2<int32_t> : quantize_sse2<int32_t>);
  size_t batch = std::clamp(batch_values / group, size_t{1}, batch_groups);
  return all_units((count + batch - 1) / batch, [=](size_t index) {
    size_t first = index * batch;
    return run({&values.bytes[first * group * values.item_bytes], &codes[first * group], &scales[2 * first],
                &offsets[2 * first], std::min(batch, count - first), group},
               formula);
  });
}

bool pair_codes(std::span<const uint8_t> codes, std::span<uint8_t> tiles, size_t tile_bytes, size_t start) {
  require(start < tile_bytes && !tiles.empty() && tiles.size() % tile_bytes == 0);
  size_t count = tiles.size() / tile_bytes, share = codes.size() / count;
  require(share && share * count == codes.size() && share % 32 == 0 && share / 2 <= tile_bytes - start);
  return all_units(count, [=](size_t tile) {
    __m128i seen = _mm_setzero_si128();
    auto pairs = [&](size_t i) {
      __m128i sixteen = load(&codes[tile * share + i]);
      seen = _mm_or_si128(seen, sixteen);
      return _mm_and_si128(_mm_or_si128(sixteen, _mm_srli_epi16(sixteen, 4)), _mm_set1_epi16(0xFF));
    };
    for (size_t i = 0; i < share; i += 32)
      store(&tiles[tile * tile_bytes + start + i / 2], _mm_packus_epi16(pairs(i), pairs(i + 16)));
    return _mm_movemask_epi8(_mm_adds_epu8(seen, _mm_set1_epi8(0x70))) == 0;
  });
}

} // namespace aiefold
