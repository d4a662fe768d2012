// aie::operators. They need no using-directive here, as they are also those of the raw vector types.
#pragma once

#include "compare.hpp"
#include "elementwise.hpp"
#include "scaling.hpp"

namespace aie {
inline namespace operators {

#define AIEFOLD_OPERATOR(op, function)                                                                                 \
  template <typename A, typename B> requires(aiefold::Register<A> || aiefold::Register<B>)                             \
  AIEFOLD_INLINE auto operator op(const A &a, const B &b)->decltype(aie::function(a, b)) {                             \
    return aie::function(a, b);                                                                                        \
  }
#define AIEFOLD_ASSIGNING_OPERATOR(op, function)                                                                       \
  AIEFOLD_OPERATOR(op, function)                                                                                       \
  template <aiefold::Register A, typename B> AIEFOLD_INLINE A &operator op##=(A &a, const B &b) { return a = a op b; }

AIEFOLD_ASSIGNING_OPERATOR(+, add)
AIEFOLD_ASSIGNING_OPERATOR(-, sub)
AIEFOLD_ASSIGNING_OPERATOR(&, bit_and)
AIEFOLD_ASSIGNING_OPERATOR(|, bit_or)
AIEFOLD_ASSIGNING_OPERATOR(^, bit_xor)
AIEFOLD_ASSIGNING_OPERATOR(<<, upshift)
AIEFOLD_ASSIGNING_OPERATOR(>>, downshift)
AIEFOLD_OPERATOR(<, lt)
AIEFOLD_OPERATOR(<=, le)
AIEFOLD_OPERATOR(>, gt)
AIEFOLD_OPERATOR(>=, ge)
AIEFOLD_OPERATOR(==, eq)
AIEFOLD_OPERATOR(!=, neq)
#undef AIEFOLD_ASSIGNING_OPERATOR
#undef AIEFOLD_OPERATOR

// Of raw vectors only: the low bits of each product.
template <typename A, typename B> requires aiefold::IntegerOperands<A, B> AIEFOLD_INLINE auto operator*(A a, B b) {
  return aiefold::zip(a, b, [](auto x, auto y) { return uint32(x) * uint32(y); });
}

template <aiefold::Register R> AIEFOLD_INLINE R operator-(const R &r) { return aie::neg(r); }
template <aiefold::Vector V> AIEFOLD_INLINE V operator~(const V &v) { return bit_not(v); }

} // namespace operators
} // namespace aie
