// Kernels that wait for the rest of the array.
#include <aie_api/aie.hpp>

#define EACH for (int i = 0; i < 16; i++)

extern "C" {
// More words than the cascade holds, so both calls are suspended.
void put_words(int32_t *in) { EACH put_mcd(aie::broadcast<int32_t, 16>(in[i])); }
void get_words(int32_t *out) { EACH out[i] = aie::reduce_add(aie::vector<int32_t, 16>(get_scd_v16int32())); }
void put_scalars(int32_t *in) { EACH put_ms(in[15 - i]); }
void get_scalars(int32_t *out) { EACH out[i] = get_ss_int(); }
void nothing(int32_t *) {}
void write_shared(int32_t *in, int32_t *shared, int free, int full) {
  acquire_greater_equal(free, 1);
  EACH shared[i] = in[i] + 1;
  release(full, 1);
}
// The locks 0 and 1 of the tile to the north.
void read_shared(int32_t *out, int32_t *shared) {
  acquire_greater_equal(33, 1);
  EACH out[i] = shared[i];
  release(32, 1);
}
}
