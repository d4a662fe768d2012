// C += A x B for one 32 x 32 tile. Each matrix is a row-major grid of row-major micro-tiles, as gemm.py's DMAs leave it.
#include <aie_api/aie.hpp>

namespace {
constexpr int TILE = 32, R = 4, S = 4, T = 8;
using Product = aie::mmul<R, S, T, int16, int16>;
} // namespace

extern "C" void zero_i32(int32 *c) {
  for (int at = 0; at < TILE * TILE; at += 16)
    aie::store_v(c + at, aie::zeros<int32, 16>());
}

extern "C" void matmul_i16_i32(const int16 *a, const int16 *b, int32 *c) {
  for (int row = 0; row < TILE / R; row++)
    for (int column = 0; column < TILE / T; column++) {
      int32 *sum_at = c + (row * (TILE / T) + column) * R * T;
      Product sum(aie::load_v<R * T>(sum_at));
      for (int k = 0; k < TILE / S; k++)
        sum.mac(aie::load_v<R * S>(a + (row * (TILE / S) + k) * R * S),
                aie::load_v<S * T>(b + (k * (TILE / T) + column) * S * T));
      aie::store_v(sum_at, sum.to_vector<int32>());
    }
}
