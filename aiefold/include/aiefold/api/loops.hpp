// Loops that tell the AIE compiler how to unroll or pipeline. Here they only iterate.
#pragma once

#include "../vector.hpp"

namespace aiefold {

// An unrolled loop's index, which is a constant expression.
template <typename T, T Start, T End, T Value> struct iteration {
  constexpr operator T() const { return Value; }
  static constexpr T current() { return Value; }
  static constexpr T min() { return Start; }
  static constexpr T max() { return End; }
};

} // namespace aiefold

namespace aie {

template <typename T, T Start, T End, T Step = 1, T At = Start, typename F> AIEFOLD_INLINE void unroll_for(F &&body) {
  if constexpr (Step > 0 ? At < End : At > End) {
    if constexpr (std::is_invocable_v<F>) body();
    else body(aiefold::iteration<T, Start, End, At>{});
    unroll_for<T, Start, End, Step, At + Step>(body);
  }
}

template <unsigned Times, typename F> AIEFOLD_INLINE void unroll_times(F &&body) { unroll_for<unsigned, 0, Times>(body); }

template <unsigned Rows, unsigned Columns, typename F> AIEFOLD_INLINE void unroll_times_2d(F &&body) {
  unroll_times<Rows>([&](auto row) { unroll_times<Columns>([&](auto column) { body(row, column); }); });
}

struct LoopOptions {
  unsigned peel_front = 0;
  unsigned peel_back = 0;
  int preamble_offset = 0;
};

// The AIE compiler's code makes at least the promised iterations, whatever the count.
template <unsigned Promised, LoopOptions = LoopOptions{}, typename F>
AIEFOLD_INLINE void pipelined_loop(unsigned count, F &&body) {
  if (count < Promised) aiefold::fault("promises aie::pipelined_loop %u iterations, and gives it %u", Promised, count);
  for (unsigned i = 0; i < count; ++i) body(i);
}

namespace utils {

enum class AIE_RegFile { Default, R, P, M, Vector, Accum };

template <unsigned Register = 0, AIE_RegFile = AIE_RegFile::Default, typename T>
AIEFOLD_INLINE T locate_in_register(const T &value) { return value; }

} // namespace utils

} // namespace aie
