// Lookup tables, and linear approximation between their entries.
#pragma once

#include "../raw/tables.hpp"
#include "compare.hpp"

namespace aie {

enum class lut_oor_policy { saturate, truncate };

template <unsigned ParallelAccesses, typename Offset, typename Slope = Offset> struct lut {
  static_assert(ParallelAccesses == 4, "aie::lut: the hardware makes 4 parallel accesses");
  using offset_type = Offset;
  using slope_type = Slope;

  lut(unsigned entries, const void *ab, const void *cd) : entries(entries), ab(ab), cd(cd) {}

  unsigned entries;
  const void *ab, *cd;
};

template <aiefold::Integer Key, typename Lut, lut_oor_policy Policy = lut_oor_policy::saturate> class parallel_lookup {
  using Value = typename Lut::offset_type;
  // An entry has two bytes at least, and with its repetition twice that.
  static constexpr int stride_bits = sizeof(Value) == 4 ? 3 : 2;

public:
  AIEFOLD_INLINE parallel_lookup(const Lut &table, unsigned step_bits = 0, unsigned bias = 0)
      : table(table), step_bits(step_bits), bias(bias) {}

  template <unsigned M, unsigned N> AIEFOLD_INLINE vector<Value, M> fetch(vector<Key, N> keys) const {
    // aie_api shifts a key to its offset in an accumulator, so the mode can round it into the next entry.
    const int shift = step_bits - stride_bits, last = (table.entries << stride_bits) - 1;
    const auto offsets = accum<acc64, N>(keys, shift < 0 ? -shift : 0).template to_vector<int32>(shift < 0 ? 0 : shift);
    return vector<Value, M>::generate([&](unsigned i) {
      const int offset = offsets.lane(i) + (bias << stride_bits);
      const int kept = Policy == lut_oor_policy::truncate ? offset & last : min(max(offset, 0), last);
      return aiefold::table_entry<Value>(table.ab, table.cd, i, kept >> stride_bits << stride_bits);
    });
  }
  template <unsigned N> AIEFOLD_INLINE vector<Value, N> fetch(vector<Key, N> keys) const { return fetch<N, N>(keys); }

private:
  Lut table;
  int step_bits, bias;
};

template <typename T, typename Lut> class linear_approx {
  using Offset = typename Lut::offset_type;
  using Slope = typename Lut::slope_type;
  static_assert(aiefold::OneOf<std::tuple<T, Offset, Slope>,
                               std::tuple<int8, int8, int8>, std::tuple<int16, int16, int16>,
                               std::tuple<int16, int32, int32>, std::tuple<bfloat16, float, bfloat16>>,
                "aie::linear_approx has no form for these types of input, offset and slope");
  struct Segment {
    Offset slope, offset;
  };

public:
  AIEFOLD_INLINE linear_approx(const Lut &table, unsigned step_bits, int bias = 0, int shift_offset = 0)
      : table(table), step_bits(step_bits), bias(bias), shift_offset(shift_offset) {}

  // The slope multiplies the part of the input that did not choose the segment.
  template <unsigned N> AIEFOLD_INLINE auto compute(vector<T, N> input) const requires aiefold::Integer<T> {
    accum<std::conditional_t<sizeof(T) == 1, acc32, acc64>, N> out;
    // The index is unsigned: one below the table is the last segment, or the first if the core saturates.
    const int last = table.entries - 1, below = aiefold::saturation() & 1 ? 0 : last;
    for (unsigned i = 0; i < N; ++i) {
      const int x = input.lane(i), index = (x >> step_bits) + bias;
      const Segment line = segment(i, index < 0 ? below : min(index, last));
      out.lanes[i] = (int64(line.offset) << shift_offset) + int64(line.slope) * (x & ((1 << step_bits) - 1));
    }
    return out;
  }

  // The slope, which is the upper half of its float, multiplies the whole input.
  template <unsigned N> AIEFOLD_INLINE auto compute(vector<T, N> input) const requires aiefold::Float<T> {
    accum<accfloat, N> offsets;
    vector<bfloat16, N> slopes;
    const float last = table.entries - 1, scale = __builtin_ldexpf(1, -step_bits);
    const vector<float, N> x = aiefold::comparable(input);
    for (unsigned i = 0; i < N; ++i) {
      const float index = __builtin_floorf(x.lane(i) * scale) + bias;
      const Segment line = segment(i, index > 0 ? min(index, last) : 0);
      offsets.lanes[i] = line.offset;
      slopes.lanes[i] = __builtin_bit_cast(vector<bfloat16, 2>, line.slope).lane(1);
    }
    return mac(offsets, slopes, input);
  }

private:
  AIEFOLD_INLINE Segment segment(unsigned lane, int index) const {
    return aiefold::table_entry<Segment>(table.ab, table.cd, lane, 2 * sizeof(Segment) * index);
  }

  Lut table;
  int step_bits, bias, shift_offset;
};

} // namespace aie
