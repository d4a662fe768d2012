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

enum LoopPart { Front, Middle, Back };

// A pipelined loop's index, which knows at compile time whether it was peeled off an end.
template <LoopPart Part, bool Outermost> struct peeled_iteration {
  constexpr operator int() const { return index; }
  static constexpr bool in_front() { return Part == Front; }
  static constexpr bool in_loop() { return Part == Middle; }
  static constexpr bool in_back() { return Part == Back; }
  static constexpr bool first_iter() { return in_front() && Outermost; }
  static constexpr bool last_iter() { return in_back() && Outermost; }
  unsigned index;
};

} // namespace aiefold

namespace aie {

template <typename T, T Start, T End, T Step = 1, T At = Start, typename F>
AIEFOLD_INLINE constexpr void unroll_for(F &&body) {
  if constexpr (Step > 0 ? At < End : At > End) {
    if constexpr (std::is_invocable_v<F>) body();
    else body(aiefold::iteration<T, Start, End, At>{});
    unroll_for<T, Start, End, Step, At + Step>(body);
  }
}

template <unsigned Times, typename F> AIEFOLD_INLINE constexpr void unroll_times(F &&body) {
  unroll_for<unsigned, 0, Times>(body);
}

template <unsigned Rows, unsigned Columns, typename F> AIEFOLD_INLINE constexpr void unroll_times_2d(F &&body) {
  unroll_times<Rows>([&](auto row) { unroll_times<Columns>([&](auto column) { body(row, column); }); });
}

struct loop_options {
  unsigned peel_front = 0;
  unsigned peel_back = 0;
  int preamble_offset = 0;
};
using LoopOptions = loop_options;

// Peeled iterations are made whatever the count.
template <unsigned Promised, loop_options Options = loop_options{}, typename F>
AIEFOLD_INLINE void pipelined_loop(unsigned count, F &&body) {
  using aiefold::peeled_iteration, aiefold::Front, aiefold::Middle, aiefold::Back;
  // A loop that promises one iteration is not peeled.
  constexpr unsigned front = Promised > 1 ? Options.peel_front : 0, back = Promised > 1 ? Options.peel_back : 0;
  static_assert(front + back <= Promised, "aie::pipelined_loop cannot peel more iterations than are promised");
  if (count < front + back) aiefold::fault("peels %u iterations off a loop of %u", front + back, count);
  unroll_times<front>([&](auto i) { body(peeled_iteration<Front, i == 0>{i}); });
  for (unsigned i = front; i < count - back; ++i) body(peeled_iteration<Middle, false>{i});
  unroll_times<back>([&](auto i) { body(peeled_iteration<Back, i == back - 1>{count - back + i}); });
}

template <unsigned Promised, loop_options Options = loop_options{}, typename F>
AIEFOLD_INLINE void peeled_loop(unsigned count, F &&body) { pipelined_loop<Promised, Options>(count, body); }

namespace utils {

enum class AIE_RegFile { Default, R, P, M, Vector, Accum };

template <unsigned Register = 0, AIE_RegFile = AIE_RegFile::Default, typename T>
AIEFOLD_INLINE T locate_in_register(const T &value) { return value; }

} // namespace utils

} // namespace aie
