// Mixes two lines of 8-bit pixels. Each weight is in 128ths, and their sum may be more than 1.
#include <aie_api/aie.hpp>

constexpr int LANES = 32, FRACTION_BITS = 7;

extern "C" void blend(const uint8 *a, const uint8 *b, uint8 *out, int32 weight_a, int32 weight_b) {
  // A core boots with modes that round down and wrap around.
  aie::set_rounding(aie::rounding_mode::conv_even);
  aie::set_saturation(aie::saturation_mode::saturate);
  for (int at = 0; at < WIDTH; at += LANES) {
    auto sum = aie::mul(aie::load_v<LANES>(a + at), uint8(weight_a));
    sum = aie::mac(sum, aie::load_v<LANES>(b + at), uint8(weight_b));
    aie::store_v(out + at, sum.to_vector<uint8>(FRACTION_BITS));
  }
}
