// aie::tile: the core that a kernel runs on.
#pragma once

#include "../numerics.hpp"

// Time is not simulated.
AIEFOLD_INLINE uint64 get_cycles() { return aiefold::notice("the cycle counter"), 0; }

namespace aie {

struct tile_id {
  uint16 row, col;
};

struct tile {
  static tile current() { return {}; }

  tile_id global_id() const { return {uint16(aiefold::core_id() & 0xffff), uint16(aiefold::core_id() >> 16)}; }

  uint64 cycles() const { return get_cycles(); }

  void set_rounding(rounding_mode mode) { aie::set_rounding(mode); }
  void set_saturation(saturation_mode mode) { aie::set_saturation(mode); }
  rounding_mode get_rounding() const { return aie::get_rounding(); }
  saturation_mode get_saturation() const { return aie::get_saturation(); }
};

// Holds a rounding or a saturation mode until the end of the scope.
template <aiefold::OneOf<rounding_mode, saturation_mode> Mode> class scoped_mode {
public:
  explicit scoped_mode(Mode mode) : before(swap(mode)) {}
  scoped_mode(const scoped_mode &) = delete;
  ~scoped_mode() { swap(before); }

private:
  static rounding_mode swap(rounding_mode mode) { return swap_rounding(mode); }
  static saturation_mode swap(saturation_mode mode) { return swap_saturation(mode); }

  Mode before;
};

} // namespace aie
