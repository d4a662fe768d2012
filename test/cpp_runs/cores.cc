// Kernels for the designs of test_designs.py. Each takes a line of 16 words, and gives one.
#include <aie_api/aie.hpp>

extern int32_t offsets[16];
extern const int32_t squares[16];
static int32_t calls = 100 + (rand(), 0), *kept;

#define EACH for (int i = 0; i < 16; i++)

extern "C" {
void scale(int32_t *in, int32_t *out) { EACH out[i] = FACTOR * in[i]; }
void count(int32_t *in, int32_t *out) { ++calls; EACH out[i] = 1000 * in[i] + calls; }
void set_mode(int32_t *in, int32_t *out) { EACH out[i] = aiefold::rounding(); aiefold::set_rounding(12); }
void add_mode(int32_t *in, int32_t *out) { EACH out[i] = in[i] + 100 * aiefold::rounding(); }
void overrun_late(int32_t *in, int32_t *out) {
  EACH out[i] = in[i + (in[0] < 0)]; // the overrun
}
void approximate(int32_t *in, int32_t *out) { aiefold::notice("aie::exp2"); }
void add_by_name(int32_t *in, int32_t *out) { EACH out[i] = in[i] + offsets[i]++; }
void add_squares(int32_t *in, int32_t *out) { EACH out[i] = in[i] + squares[i]; }
void keep(int32_t *buffer) { kept = buffer; }
void add_kept(int32_t *in, int32_t *out) { EACH out[i] = in[i] + kept[i]; }
void copy_vector(int32_t *in, int32_t *out) { aie::store_v(out, aie::load_v<16>(in)); }
int16_t affine(int32_t *in, int32_t *out, int8_t a, float b, bool c, size_t d) {
  EACH out[i] = a * in[i] + int(4 * b) + c + d;
  return -in[0];
}
}
void mangled(int32_t *, int32_t *) {}
