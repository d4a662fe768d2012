// Loads from a lookup table, four lanes at a time.
//
// So that the four fall into different banks, a table is there twice, as ab and cd, and each copy repeats every run of
// entries. A lane reads the same place as on the hardware, so a wrong layout gives wrong values here too.
#pragma once

#include "types.hpp"

namespace aiefold {

constexpr int table_run_bytes = __AIE_ARCH__ == 20 ? 16 : 32;

// The offset counts the repetition: it is twice what it would be in a plain array.
AIEFOLD_INLINE const char *table_address(const void *ab, const void *cd, unsigned lane, int offset) {
  const int within = offset & (2 * table_run_bytes - 1);
  return (const char *)(lane & 2 ? cd : ab) + (offset - within) + lane % 2 * table_run_bytes + within / 2;
}

template <typename Entry> AIEFOLD_INLINE Entry table_entry(const void *ab, const void *cd, unsigned lane, int offset) {
  return load<Entry>(table_address(ab, cd, lane, offset), 1);
}

// Eight bytes for each of eight lanes, which begin with the lane's entry. Those past the end of its run are undefined.
template <int EntryBytes, Vector V, Vector Offsets>
AIEFOLD_INLINE void load_table(const void *ab, const void *cd, Offsets offsets, unsigned first_lane, V &out) {
  static_assert(sizeof(V) == 64 && Offsets::size() == 16, "load_lut takes 16 offsets and fills 512 bits");
  V loaded{};
  for (unsigned i = 0; i < 8; ++i) {
    const int offset = offsets.lane(first_lane + i) & -(2 * EntryBytes);
    const int left = table_run_bytes - (offset / 2 & (table_run_bytes - 1)), bytes = left < 8 ? left : 8;
    const char *const entry = table_address(ab, cd, i, offset);
    check_access(entry, bytes, false);
    __builtin_memcpy((char *)&loaded + 8 * i, entry, bytes);
  }
  out = loaded;
}

} // namespace aiefold

// An entry is a slope and an offset of the named type.
#define AIEFOLD_LOAD_LUT(type, entry_bytes)                                                                            \
  template <typename Offsets, typename V>                                                                              \
  AIEFOLD_INLINE void load_lut_##type(const void *ab, const void *cd, Offsets offsets, V &low) {                       \
    aiefold::load_table<entry_bytes>(ab, cd, offsets, 0, low);                                                         \
  }                                                                                                                    \
  template <typename Offsets, typename V>                                                                              \
  AIEFOLD_INLINE void load_lut_2x_##type(const void *ab, const void *cd, Offsets offsets, V &low, V &high) {           \
    aiefold::load_table<entry_bytes>(ab, cd, offsets, 0, low);                                                         \
    aiefold::load_table<entry_bytes>(ab, cd, offsets, 8, high);                                                        \
  }
AIEFOLD_LOAD_LUT(int8, 2)
AIEFOLD_LOAD_LUT(int16, 4)
AIEFOLD_LOAD_LUT(int32, 8)
AIEFOLD_LOAD_LUT(float, 8)
#undef AIEFOLD_LOAD_LUT
