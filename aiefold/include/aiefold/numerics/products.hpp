// Products lane by lane, and sums of them: mul, mac, msc, accumulate and sliding_mul.
#pragma once

#include "sums.hpp"

// As AIEFOLD_INLINE. A check of alignment would make the locals that a lambda captures escape, and so be checked too.
#define AIEFOLD_LAMBDA __attribute__((always_inline, no_sanitize("alignment", "bounds")))

namespace aiefold {

enum class Product { mul, negmul, mac, msc };

template <typename Tag, typename A, typename B>
using product_tag = std::conditional_t<
    !OneOf<Tag, accauto>, Tag,
    std::conditional_t<!Integer<A>, accfloat, std::conditional_t<(bits_of<A> > 16 || bits_of<B> > 16), acc64, acc32>>>;

// One lane. For mul and negmul, acc is zero.
template <Product op, Accuracy accuracy = default_accuracy, typename Lane, typename A, typename B>
AIEFOLD_INLINE Lane multiply_lane(Lane acc, A a, B b, [[maybe_unused]] unsigned rounding) {
  static_assert(Float<Lane> ? Float<A> && OneOf<A, B> : Integer<A> && Integer<B>,
                "a product takes two integers, or two floats of one type and an accfloat");
  constexpr bool subtract = op == Product::negmul || op == Product::msc;
  if constexpr (Integer<A>) {
    using Bits = std::make_unsigned_t<Lane>;
    const Bits product = Bits(Lane(a)) * Bits(Lane(b));
    return Lane(subtract ? Bits(acc) - product : Bits(acc) + product);
  } else if constexpr (OneOf<A, bfloat16>) {
    return add_product(acc, subtract ? -float(a) : float(a), b);
  } else {
    const Pieces x(a, rounding), y(b, rounding);
    const float small = small_products<accuracy>(x, y);
    if constexpr (op == Product::mac && is_aie2) return sum_products(Term(acc), Term(small), Term(x.high, y.high));
    const float product = add_product(small, x.high, y.high);
    return op == Product::mul ? product : add_lanes(acc, product, subtract);
  }
}

template <Product op, Accuracy accuracy = default_accuracy, typename Tag, typename A, typename B, unsigned N>
AIEFOLD_UNCHECKED aie::accum<Tag, N> multiply_lanes(aie::accum<Tag, N> acc, aie::vector<A, N> a, aie::vector<B, N> b) {
  const unsigned mode = rounding();
  aie::accum<Tag, N> out;
  for (unsigned i = 0; i < N; ++i) out.lanes[i] = multiply_lane<op, accuracy>(acc.lanes[i], a.get(i), b.get(i), mode);
  return out;
}

// AIE2 adds two products to a lane at once: those of both halves of its operands.
template <Product op, typename Tag, typename A, typename B, unsigned N>
AIEFOLD_UNCHECKED aie::accum<Tag, N> multiply_pairs(aie::accum<Tag, N> acc, aie::vector<A, 2 * N> a,
                                                    aie::vector<B, 2 * N> b) {
  for (unsigned i = 0; i < N; ++i) {
    auto &lane = acc.lanes[i];
    if constexpr (OneOf<A, bfloat16>) {
      const float sign = op == Product::negmul || op == Product::msc ? -1 : 1;
      lane = sum_products(Term(lane), Term(sign * a.get(i), b.get(i)), Term(sign * a.get(N + i), b.get(N + i)));
    } else {
      lane = multiply_lane<op>(multiply_lane<op>(lane, a.get(i), b.get(i), 0), a.get(N + i), b.get(N + i), 0);
    }
  }
  return acc;
}

// What aie::op_sub gives: an accumulator from which the products are to be subtracted.
template <typename Acc> struct Subtracting { Acc acc; };
template <typename Acc> constexpr Product accumulation = Product::mac;
template <typename Acc> constexpr Product accumulation<Subtracting<Acc>> = Product::msc;
template <Accum Acc> AIEFOLD_INLINE Acc accum_of(const Acc &acc) { return acc; }
template <Accum Acc> AIEFOLD_INLINE Acc accum_of(const Subtracting<Acc> &op) { return op.acc; }
template <typename T> concept AccumOrOp = requires(T t) { accum_of(t); };

// What aie::op_sign gives: a vector of which only the run tells whether it is signed.
template <typename V> struct WithSign : V { bool has_sign; };

template <typename T, typename F> AIEFOLD_INLINE auto with_sign(const T &operand, F use) { return use(operand); }
template <typename V, typename F> AIEFOLD_INLINE auto with_sign(const WithSign<V> &v, F use) {
  if (v.has_sign) return use(v.template cast_to<integer<V::type_bits(), true>>());
  return use(v.template cast_to<integer<V::type_bits(), false>>());
}
template <typename A, typename B, typename F> AIEFOLD_INLINE auto with_signs(const A &a, const B &b, F use) {
  return with_sign(a, [&](const auto &x) AIEFOLD_LAMBDA {
    return with_sign(b, [&](const auto &y) AIEFOLD_LAMBDA { return use(x, y); });
  });
}

template <typename A, typename B> concept HasVector = Register<A> || Register<B>;

template <Product op, typename Acc, typename A, typename B>
AIEFOLD_INLINE Acc multiply(const Acc &acc, const A &a, const B &b) {
  return with_signs(a, b, [&](const auto &x, const auto &y) AIEFOLD_LAMBDA {
    return multiply_lanes<op>(acc, as_vector<Acc::size()>(x), as_vector<Acc::size()>(y));
  });
}

template <Product op, typename Tag, typename A, typename B> AIEFOLD_INLINE auto multiply_anew(const A &a, const B &b) {
  constexpr unsigned N = std::conditional_t<Register<A>, A, B>::size();
  using LaneA = typename decltype(as_vector<N>(a))::value_type;
  using LaneB = typename decltype(as_vector<N>(b))::value_type;
  return multiply<op>(aie::accum<product_tag<Tag, LaneA, LaneB>, N>{}, a, b);
}

template <Product op, typename Acc, typename C, typename D, typename... Rest>
AIEFOLD_INLINE Acc accumulate(const Acc &acc, const C &coeff, unsigned start, const D &data, const Rest &...rest) {
  constexpr unsigned N = Acc::size();
  if (start + sizeof...(Rest) >= C::size()) [[unlikely]]
    fault("accumulates past the end of %u coefficients", C::size());
  if constexpr (sizeof...(Rest) == 0) {
    return multiply<op>(acc, coeff.get(start), data.template extract<N>(0));
  } else if constexpr (is_aie2 && OneOf<typename D::value_type, bfloat16>) {
    return [&](const D &second, const auto &...later) {
      aie::vector<bfloat16, 2 * N> weights, both;
      for (unsigned i = 0; i < 2 * N; ++i) {
        weights.lanes[i] = coeff.get(start + i / N);
        both.lanes[i] = (i < N ? data : second).get(i % N);
      }
      if constexpr (sizeof...(later) == 0) return multiply_pairs<op>(acc, weights, both);
      else return accumulate<op>(multiply_pairs<op>(acc, weights, both), coeff, start + 2, later...);
    }(rest...);
  } else {
    return accumulate<op>(accumulate<op>(acc, coeff, start, data), coeff, start + 1, rest...);
  }
}

// Both vectors are circular.
template <Product op, unsigned Points, int CoeffStep, int StepX, int StepY, typename Tag, unsigned Lanes, typename C,
          unsigned CoeffSize, typename D, unsigned DataSize>
AIEFOLD_UNCHECKED aie::accum<Tag, Lanes> slide(aie::accum<Tag, Lanes> acc, aie::vector<C, CoeffSize> coeff,
                                               unsigned coeff_start, aie::vector<D, DataSize> data,
                                               unsigned data_start) {
  const unsigned mode = rounding();
  D twice[2 * DataSize];
  for (unsigned i = 0; i < DataSize; ++i) twice[i] = twice[DataSize + i] = data.get(i);
  for (unsigned point = 0; point < Points; ++point) {
    const C weight = coeff.get((coeff_start + point * CoeffStep) % CoeffSize);
    const D *window = twice + (data_start + point * StepX) % DataSize;
    for (unsigned i = 0; i < Lanes; ++i)
      acc.lanes[i] = multiply_lane<op>(acc.lanes[i], weight, window[i * StepY % DataSize], mode);
  }
  return acc;
}

} // namespace aiefold

namespace aie {

template <typename T> AIEFOLD_INLINE T op_none(const T &operand) { return operand; }
template <aiefold::Accum Acc> AIEFOLD_INLINE Acc op_add(const Acc &acc) { return acc; }
template <aiefold::Accum Acc> AIEFOLD_INLINE aiefold::Subtracting<Acc> op_sub(const Acc &acc) { return {acc}; }
template <aiefold::Accum Acc> AIEFOLD_INLINE Acc op_zero(const Acc &acc, bool zero) { return zero ? Acc{} : acc; }
template <typename T, unsigned N> AIEFOLD_INLINE auto op_abs(const vector<T, N> &v) { return abs(v); }
template <aiefold::Integer T, unsigned N> AIEFOLD_INLINE auto op_sign(const vector<T, N> &v, bool is_signed) {
  return aiefold::WithSign<vector<T, N>>{v, is_signed};
}

template <typename Tag = accauto, typename A, typename B> requires aiefold::HasVector<A, B>
AIEFOLD_INLINE auto mul(const A &a, const B &b) { return aiefold::multiply_anew<aiefold::Product::mul, Tag>(a, b); }

template <typename Tag = accauto, typename A, typename B> requires aiefold::HasVector<A, B>
AIEFOLD_INLINE auto negmul(const A &a, const B &b) {
  return aiefold::multiply_anew<aiefold::Product::negmul, Tag>(a, b);
}

template <aiefold::AccumOrOp Acc, typename A, typename B>
AIEFOLD_INLINE auto mac(const Acc &acc, const A &a, const B &b) {
  return aiefold::multiply<aiefold::accumulation<Acc>>(aiefold::accum_of(acc), a, b);
}
template <aiefold::Accum Acc, typename A, typename B> AIEFOLD_INLINE Acc msc(const Acc &acc, const A &a, const B &b) {
  return mac(op_sub(acc), a, b);
}

template <typename Tag = accauto, typename V> AIEFOLD_INLINE auto mul_square(const V &v) { return mul<Tag>(v, v); }
template <typename Acc, typename V> AIEFOLD_INLINE auto mac_square(const Acc &acc, const V &v) {
  return mac(acc, v, v);
}
template <typename Acc, typename V> AIEFOLD_INLINE auto msc_square(const Acc &acc, const V &v) {
  return msc(acc, v, v);
}

template <aiefold::FloatScalar A, aiefold::FloatScalar B> AIEFOLD_INLINE auto mul(A a, B b) {
  return aiefold::stored(a * b);
}
template <aiefold::Float T> AIEFOLD_INLINE T mac(T c, aiefold::FloatScalar auto a, aiefold::FloatScalar auto b) {
  return c + a * b;
}
template <aiefold::Float T> AIEFOLD_INLINE T msc(T c, aiefold::FloatScalar auto a, aiefold::FloatScalar auto b) {
  return c - a * b;
}

// The sum of coeff[start + i] times the i-th data vector.
template <unsigned Lanes, aiefold::AccumOrOp Acc, typename C, aiefold::Register... D>
AIEFOLD_INLINE auto accumulate(const Acc &acc, const C &coeff, unsigned start, const D &...data) {
  return aiefold::accumulate<aiefold::accumulation<Acc>>(aiefold::accum_of(acc), coeff, start, data...);
}
template <unsigned Lanes, typename Tag = accauto, typename C, unsigned M, typename D, unsigned N, typename... Rest>
AIEFOLD_INLINE auto accumulate(const vector<C, M> &coeff, unsigned start, const vector<D, N> &data,
                               const Rest &...rest) {
  return accumulate<Lanes>(accum<aiefold::product_tag<Tag, C, D>, Lanes>{}, coeff, start, data, rest...);
}

// Lane l is the sum over the points p of coeff[coeff_start + p CoeffStep] data[data_start + p StepX + l StepY].
template <unsigned Lanes, unsigned Points, int CoeffStep, int StepX, int StepY, typename C, typename D,
          typename Tag = accauto>
struct sliding_mul_ops {
  using coeff_type = C;
  using data_type = D;
  using accum_type = accum<aiefold::product_tag<Tag, C, D>, Lanes>;
  static constexpr unsigned lanes = Lanes, points = Points;

  template <aiefold::AccumOrOp Acc, unsigned M, unsigned N>
  AIEFOLD_INLINE static accum_type mac(const Acc &acc, const vector<C, M> &coeff, unsigned coeff_start,
                                       const vector<D, N> &data, unsigned data_start) {
    return aiefold::slide<aiefold::accumulation<Acc>, Points, CoeffStep, StepX, StepY>(aiefold::accum_of(acc), coeff,
                                                                                       coeff_start, data, data_start);
  }
  AIEFOLD_INLINE static accum_type mul(const auto &...operands) { return mac(accum_type{}, operands...); }
  AIEFOLD_INLINE static accum_type negmul(const auto &...operands) { return mac(op_sub(accum_type{}), operands...); }
};

template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, typename C, typename D, typename Tag = accauto>
using sliding_mul_x_ops = sliding_mul_ops<Lanes, Points, CoeffStep, Step, 1, C, D, Tag>;
template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, typename C, typename D, typename Tag = accauto>
using sliding_mul_y_ops = sliding_mul_ops<Lanes, Points, CoeffStep, 1, Step, C, D, Tag>;
template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, typename C, typename D, typename Tag = accauto>
using sliding_mul_xy_ops = sliding_mul_ops<Lanes, Points, CoeffStep, Step, Step, C, D, Tag>;

template <unsigned Lanes, unsigned Points, int CoeffStep = 1, int StepX = 1, int StepY = StepX, typename Tag = accauto,
          typename C, unsigned M, typename D, unsigned N>
AIEFOLD_INLINE auto sliding_mul(const vector<C, M> &coeff, unsigned coeff_start, const vector<D, N> &data,
                                unsigned data_start) {
  return sliding_mul_ops<Lanes, Points, CoeffStep, StepX, StepY, C, D, Tag>::mul(coeff, coeff_start, data, data_start);
}

template <unsigned Lanes, unsigned Points, int CoeffStep = 1, int StepX = 1, int StepY = StepX, aiefold::AccumOrOp Acc,
          typename C, unsigned M, typename D, unsigned N>
AIEFOLD_INLINE auto sliding_mac(const Acc &acc, const vector<C, M> &coeff, unsigned coeff_start,
                                const vector<D, N> &data, unsigned data_start) {
  using Tag = typename decltype(aiefold::accum_of(acc))::value_type;
  return sliding_mul_ops<Lanes, Points, CoeffStep, StepX, StepY, C, D, Tag>::mac(acc, coeff, coeff_start, data,
                                                                                 data_start);
}

} // namespace aie
