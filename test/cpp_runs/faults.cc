// Each kernel goes wrong on the line that is marked with its name.
#include <aie_api/aie.hpp>
#include <algorithm>
#include <array>
#include <cstring>

extern int32_t table[];
void defined_elsewhere(int);
static const int32_t constants[4] = {1, 2, 3, 4};
static int32_t *kept;

[[gnu::noinline]] static void fill(volatile int32_t *to, int count) {
  for (int at = 0; at < count; at++) to[at] = at; // helper
}

namespace outer::inner {
extern "C" int nested(int a, int b) { return a - b; }
} // namespace outer::inner

extern "C" {
int32_t get(const int32_t *a, int at) { return a[at]; } // get
void set(int32_t *a, int32_t *b, int at) { b[0] = 7, a[at] = 7; } // set
int8_t get_byte(const int8_t *a, int at) { return a[at]; } // get_byte
void clear(int32_t *a, int count) { memset(a, 0, 4 * count); } // clear
void copy_16(int32_t *a, int at) { memcpy(a, a + at, 64); } // copy_16
void std_copy(int32_t *a, int at) { std::copy_n(a + at, 16, a); } // std_copy
void text(int32_t *a, int at) { sprintf((char *)(a + at), "%07d", at); } // text
void load(int32_t *a, int at) { aie::store_v(a, aie::load_v<16>(a + at)); } // load
void store(int32_t *a, int at) { aie::store_v(a + at, aie::load_v<16>(a)); } // store
void load_unaligned(int32_t *a, int at) { aie::store_v(a, aie::load_unaligned_v<16>(a + at)); } // load_unaligned
int32_t cast(int32_t *a, int at) { v16int32 v = *(v16int32 *)(a + at); return ext_elem(v, 3); } // cast
void through_helper(int32_t *a, int count) { fill(a, count); } // through_helper
void poke(int32_t *, int64_t address) { *(volatile int32_t *)address = 0; } // poke
void change_constant(int32_t *, int at) { const_cast<volatile int32_t *>(constants)[at] = 0; } // change_constant
int look_up(int32_t *, int at) { return constants[at]; } // look_up
int set_local(int32_t *, int at) { int local[4] = {}; local[at] = 1; return local[2]; } // set_local
int point_at_local(int32_t *a, int at) { int local[4] = {a[0]}, *p = local; return p[at]; } // point_at_local
int std_array(int32_t *a, int at) { std::array<int, 4> local{a[0]}; return local[at]; } // std_array
alignas(64) int32_t scratch[32];
void store_static(int32_t *a, int at) { aie::store_v(scratch + at, aie::load_v<16>(a)); } // store_static
int cast_scalar(int32_t *a, int at) { return *(int32_t *)((char *)a + at); } // cast_scalar
int smash(int32_t *, int count) { int32_t local[4]; fill(local, count); return local[0]; } // smash
int recurse(int32_t *a, int n) { volatile int local[99]; local[1] = n; return n ? recurse(a, n + 1) + local[1] : 0; } // recurse
int huge_frame(int32_t *, int at) { volatile char local[64 << 20]; local[at] = 1; return local[0]; } // huge_frame
int no_result(int32_t *, int n) { if (n) return 1; } // no_result
int divide(int32_t *a, int by) { return a[1] / by; } // divide
void give_up(int32_t *, int) { abort(); } // give_up
void leave(int32_t *, int status) { exit(status); } // leave
void trap(int32_t *, int) { __builtin_trap(); } // trap
void jump(int32_t *, int64_t address) { ((void (*)())address)(); } // jump
void spin(int32_t *a, int) { while (((volatile int32_t *)a)[1]); } // spin
int *volatile heap;
void allocate(int32_t *, int count) { heap = new int[count]; } // allocate
int use_table(int32_t *, int at) { return table[at]; } // use_table
void call_elsewhere(int32_t *, int at) { defined_elsewhere(at); } // call_elsewhere
void keep(int32_t *a) { kept = a; }
int use_kept(int32_t *, int at) { return kept[at]; } // use_kept
void put(int32_t *a, int) { put_mcd(*(v16int32 *)a); }

float mix(int8_t a, float b, uint16_t c, double d, bfloat16 e, bool f, int64_t g, int h, int i, int j) {
  return a + b + c + d + float(e) + f + (g >> 40) + h + 10 * i + 100 * j;
}
bfloat16 same(bfloat16 x) { return x; }
uint8_t low_byte(int x) { return x; }
void add(const int32_t *a, const int32_t *b, int32_t *c, int count) {
  for (int at = 0; at < count; at++) c[at] = a[at] + b[at];
}
int never_cleared(int32_t *a, int count) {
  int sum;
  for (int at = 0; at < count; at++) sum += a[at];
  return sum;
}
void never_cleared_lanes(int32_t *a) {
  aie::accum<acc64, 16> sum;
  aie::store_v(a, aie::mac(sum, aie::load_v<16>(a), 1).to_vector<int32_t>());
}
void approximate() { aiefold::notice("aie::tanh"); }
void by_value(aie::vector<int32_t, 16>) {}
}
