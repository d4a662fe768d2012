// What generic kernels ask about the architecture and about their types.
#pragma once

#include "../numerics.hpp"

namespace aie {

struct arch {
  enum ArchVersion : unsigned { AIE = 10, AIE_ML = 20, XDNA2 = 21, AIE_MLv2 = 22 };
  enum ArchGeneration : unsigned { Gen1 = 1, Gen2 = 2 };

  static constexpr ArchVersion version = ArchVersion(__AIE_ARCH__);
  static constexpr ArchGeneration generation = Gen2;

  // Whether it is any of these versions or generations.
  static constexpr bool is(auto... any) { return ((unsigned(any) == version || unsigned(any) == generation) || ...); }
};

template <typename T> concept ElemBaseType = aiefold::Element<T>;
template <typename T> concept AccumElemBaseType = aiefold::AccumTag<T>;
template <typename T> concept Vector = aiefold::Vector<std::remove_cvref_t<T>>;

namespace detail {

template <typename T> constexpr unsigned type_bits_v = aiefold::bits_of<T>;
template <typename T> constexpr bool is_floating_point_v = aiefold::Float<T>;
template <typename T> constexpr bool is_signed_v = aiefold::is_signed<T>;

} // namespace detail

} // namespace aie
