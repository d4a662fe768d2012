#include "encoders.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <emmintrin.h>
#include <stdexcept>

#include "threads.h"

namespace aiefold {
namespace {

constexpr size_t job_values = 1 << 18;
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

float largest(__m128 four) {
  four = _mm_max_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_max_ss(four, _mm_shuffle_ps(four, four, 1)));
}

float smallest(__m128 four) {
  four = _mm_min_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_min_ss(four, _mm_shuffle_ps(four, four, 1)));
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
template <class Work> bool all_units(size_t units, size_t unit_values, size_t threads, Work work) {
  size_t per_job = std::max(job_values / unit_values, size_t{1});
  std::atomic<bool> all{true};
  run_jobs((units + per_job - 1) / per_job, threads, [&](size_t job) {
    // A copy, whose pointers stay in registers across stores of bytes.
    const Work own = work;
    bool holds = true;
    for (size_t unit = job * per_job, end = std::min(unit + per_job, units); unit < end; ++unit)
      holds &= own(unit);
    if (!holds)
      all = false;
  });
  return all;
}

template <size_t ItemBytes, bool Floor> bool encode_block(const uint8_t *from, uint8_t *to) {
  Eight values = load_eight<ItemBytes>(from);
  int exponent = std::bit_cast<uint32_t>(largest(largest_powers(values))) >> 23, shift = 133 - exponent;
  auto mantissas = [&](__m128 four) {
    // In two steps, since 2^133 is no float.
    __m128 scaled = _mm_mul_ps(_mm_mul_ps(four, power_of_two(shift >> 1)), power_of_two(shift - (shift >> 1)));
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

template <size_t ItemBytes, bool Floor> bool encode_blocks(const uint8_t *from, uint8_t *to, size_t count, size_t threads) {
  return all_units(count, 8, threads, [=](size_t block) {
    return encode_block<ItemBytes, Floor>(from + block * 8 * ItemBytes, to + block * 9);
  });
}

// A code is round((value - minimum) / scale) + zero, within 0 .. 15.
struct Grid {
  float scale, minimum, zero;
};

// Codes are chosen against the scale and minimum as they are stored, after rounding.
Grid grid_of(Formula formula, float low, float high) {
  if (formula == Formula::twos_complement)
    return {nearest_bfloat16((high > -low ? high : low) / -8 + 0.0f), 0, 8};
  if (formula == Formula::minimum)
    return {nearest_bfloat16(high / 15 - low / 15 + 0.0f), nearest_bfloat16(low + 0.0f), 0};
  low = std::min(low, 0.0f), high = std::max(high, 0.0f);
  float scale = nearest_bfloat16(high / 15 - low / 15 + 0.0f);
  return {scale, 0, scale > 0 ? float(_mm_cvtss_si32(_mm_set_ss(std::min(-low / scale, 15.0f)))) : 0};
}

template <size_t ItemBytes>
bool quantize_group(const uint8_t *from, size_t group, Formula formula, uint8_t *codes, uint8_t *scale, uint8_t *offset) {
  __m128 low = _mm_set1_ps(INFINITY), high = _mm_set1_ps(-INFINITY), powers = _mm_setzero_ps();
  for (size_t i = 0; i < group; i += 8) {
    Eight values = load_eight<ItemBytes>(from + i * ItemBytes);
    low = _mm_min_ps(low, _mm_min_ps(values.low, values.high));
    high = _mm_max_ps(high, _mm_max_ps(values.low, values.high));
    powers = _mm_max_ps(powers, largest_powers(values));
  }
  if (std::isinf(largest(powers)))
    return false;
  Grid grid = grid_of(formula, smallest(low), largest(high));
  store_bfloat16(scale, grid.scale);
  store_bfloat16(offset, formula == Formula::zero_point ? grid.zero : grid.minimum);
  __m128 divisor = _mm_set1_ps(grid.scale != 0 ? grid.scale : INFINITY), minimum = _mm_set1_ps(grid.minimum);
  __m128i zero = _mm_set1_epi16(short(grid.zero)), flip = _mm_set1_epi8(formula == Formula::twos_complement ? 8 : 0);
  auto steps = [&](__m128 four) {
    return _mm_cvtps_epi32(_mm_min_ps(_mm_div_ps(_mm_sub_ps(four, minimum), divisor), _mm_set1_ps(16)));
  };
  auto words = [&](size_t i) {
    Eight values = load_eight<ItemBytes>(from + i * ItemBytes);
    return _mm_adds_epi16(_mm_packs_epi32(steps(values.low), steps(values.high)), zero);
  };
  for (size_t i = 0; i < group; i += 16)
    store(codes + i, _mm_xor_si128(_mm_min_epu8(_mm_packus_epi16(words(i), words(i + 8)), _mm_set1_epi8(15)), flip));
  return std::isfinite(grid.minimum);
}

} // namespace

bool encode_bfp16(Floats values, std::span<uint8_t> blocks, bool floor, size_t threads) {
  size_t count = count_units(values, 8);
  require(blocks.size() == count * 9);
  auto encode = values.item_bytes == 2 ? (floor ? encode_blocks<2, true> : encode_blocks<2, false>)
                                       : (floor ? encode_blocks<4, true> : encode_blocks<4, false>);
  return encode(values.bytes.data(), blocks.data(), count, threads);
}

bool quantize(Floats values, size_t group, Formula formula, std::span<uint8_t> codes, std::span<uint8_t> scales,
              std::span<uint8_t> offsets, size_t threads) {
  size_t count = count_units(values, group);
  require(group % 16 == 0 && codes.size() == count * group && scales.size() == count * 2 && offsets.size() == count * 2);
  return all_units(count, group, threads, [=](size_t i) {
    const uint8_t *from = &values.bytes[i * group * values.item_bytes];
    return values.item_bytes == 2
               ? quantize_group<2>(from, group, formula, &codes[i * group], &scales[2 * i], &offsets[2 * i])
               : quantize_group<4>(from, group, formula, &codes[i * group], &scales[2 * i], &offsets[2 * i]);
  });
}

bool pair_codes(std::span<const uint8_t> codes, std::span<uint8_t> tiles, size_t tile_bytes, size_t start,
                size_t threads) {
  require(start < tile_bytes && !tiles.empty() && tiles.size() % tile_bytes == 0);
  size_t count = tiles.size() / tile_bytes, share = codes.size() / count;
  require(share && share * count == codes.size() && share % 32 == 0 && share / 2 <= tile_bytes - start);
  return all_units(count, share, threads, [=](size_t tile) {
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
