// Buffer streams: vectors popped from or pushed to memory, one after another or along a tensor's dimensions.
#pragma once

#include <array>

#include "../raw/addressing.hpp"
#include "memory.hpp"

namespace aiefold {

// Each level is one of the hardware's address generators, of up to three dimensions, with the outermost first.
template <Vector V, size_t Levels> struct tensor_descriptor {
  std::array<dims_3d_t, Levels> levels;
};

template <Vector V, size_t Levels = 1, size_t Alignment = alignof(V)> class buffer_stream {
public:
  AIEFOLD_INLINE explicit buffer_stream(const void *first)
      : at((char *)first), levels{dims_3d_t(0, 0, 0, 0, sizeof(V))} {}
  AIEFOLD_INLINE buffer_stream(const void *first, const std::array<dims_3d_t, Levels> &levels)
      : at((char *)first), levels(levels) {}

  // All but the innermost level give the stream of the next.
  AIEFOLD_INLINE auto pop() {
    if constexpr (Levels == 1) {
      return load<V>(advance(), Alignment);
    } else {
      return [&]<size_t... I>(std::index_sequence<I...>) {
        return buffer_stream<V, Levels - 1>(advance(), {levels[I + 1]...});
      }(std::make_index_sequence<Levels - 1>());
    }
  }
  AIEFOLD_INLINE void push(const V &v) requires(Levels == 1) { store(advance(), v, Alignment); }
  AIEFOLD_INLINE buffer_stream &operator>>(V &v) { return v = pop(), *this; }
  AIEFOLD_INLINE buffer_stream &operator<<(const V &v) { return push(v), *this; }

private:
  AIEFOLD_INLINE char *advance() { return std::exchange(at, add_3d_byte(at, levels[0])); }

  char *at;
  std::array<dims_3d_t, Levels> levels;
};

} // namespace aiefold

namespace aie {

template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using vector_input_buffer_stream = aiefold::buffer_stream<aiefold::vector_at<T, N>>;
template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using vector_output_buffer_stream = vector_input_buffer_stream<T, N>;
template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using unaligned_vector_input_buffer_stream = aiefold::buffer_stream<aiefold::vector_at<T, N>, 1, 1>;
template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using unaligned_vector_output_buffer_stream = unaligned_vector_input_buffer_stream<T, N>;

struct tensor_dim {
  constexpr tensor_dim(unsigned num, int step) : num(num), step(step) {}
  unsigned num;
  int step;
};

// The dimensions are outermost first, and each three of them make a level.
template <typename T, unsigned N, std::same_as<tensor_dim>... Dims>
AIEFOLD_INLINE auto make_tensor_descriptor_bytes(Dims... given) {
  constexpr size_t rank = sizeof...(Dims), levels = (rank + 2) / 3;
  const tensor_dim dims[] = {given...};
  const auto level = [&](size_t first) {
    const tensor_dim middle = first + 1 < rank ? dims[first + 1] : tensor_dim(1, 0);
    const tensor_dim inner = first + 2 < rank ? dims[first + 2] : tensor_dim(1, 0);
    return dims_3d_from_steps(inner.num, inner.step, middle.num, middle.step, dims[first].step);
  };
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return aiefold::tensor_descriptor<vector<T, N>, levels>{{level(3 * I)...}};
  }(std::make_index_sequence<levels>());
}

// The steps count vectors.
template <typename T, unsigned N, std::same_as<tensor_dim>... Dims>
AIEFOLD_INLINE auto make_tensor_descriptor(Dims... dims) {
  return make_tensor_descriptor_bytes<T, N>(tensor_dim(dims.num, dims.step * int(sizeof(vector<T, N>)))...);
}

template <aie_dm_resource = aie_dm_resource::none, typename V, size_t Levels>
AIEFOLD_INLINE auto make_tensor_buffer_stream(const typename V::value_type *first,
                                              const aiefold::tensor_descriptor<V, Levels> &tensor) {
  return aiefold::buffer_stream<V, Levels>(first, tensor.levels);
}

template <aie_dm_resource = aie_dm_resource::none, typename T, typename Descriptor>
AIEFOLD_INLINE auto make_restrict_tensor_buffer_stream(T *first, const Descriptor &tensor) {
  return make_tensor_buffer_stream(first, tensor);
}

} // namespace aie
