// Iterators over a buffer's vectors or scalars, straight or in a circle.
#pragma once

#include <compare>

#include "memory.hpp"

namespace aie {

constexpr size_t dynamic_extent = size_t(-1);

} // namespace aie

namespace aiefold {

// What `*it` gives at an address that is no vector's: the value there, which an assignment also stores.
template <Vector V> struct unaligned_ref : V {
  AIEFOLD_INLINE void operator=(const V &v) { store(address, static_cast<V &>(*this) = v, 1); }
  AIEFOLD_INLINE void operator=(const unaligned_ref &other) { *this = static_cast<const V &>(other); }
  void *address;
};

// Item is a vector or a scalar, const if the buffer is. After `period` items, unless that is 0, the first comes again.
template <typename Item, bool Aligned = true> class buffer_iterator {
public:
  using value_type = std::remove_const_t<Item>;
  using difference_type = ptrdiff_t;
  using pointer = Item *;
  using reference = Item &;

  buffer_iterator() = default;
  AIEFOLD_INLINE buffer_iterator(const void *first, ptrdiff_t period = 0, ptrdiff_t index = 0)
      : first((char *)first), period(period), index(index) {}

  AIEFOLD_INLINE decltype(auto) operator*() const {
    char *const at = address();
    if constexpr (Aligned) {
      if (const size_t past = uintptr_t(at) % alignof(Item)) [[unlikely]]
        fault("iterates over misaligned vectors of %zu bytes: the address is %zu past a multiple of %zu", sizeof(Item),
              past, alignof(Item));
      check_access(at, sizeof(Item), false);
      return *(Item *)at;
    } else if constexpr (std::is_const_v<Item>) {
      return load<value_type>(at, 1);
    } else {
      return unaligned_ref<Item>{load<Item>(at, 1), at};
    }
  }
  AIEFOLD_INLINE Item *operator->() const requires Aligned { return &**this; }
  AIEFOLD_INLINE decltype(auto) operator[](ptrdiff_t n) const { return *(*this + n); }

  AIEFOLD_INLINE buffer_iterator &operator+=(ptrdiff_t n) {
    index = period ? ((index + n) % period + period) % period : index + n;
    return *this;
  }
  AIEFOLD_INLINE buffer_iterator &operator-=(ptrdiff_t n) { return *this += -n; }
  AIEFOLD_INLINE buffer_iterator &operator++() { return *this += 1; }
  AIEFOLD_INLINE buffer_iterator &operator--() { return *this -= 1; }
  AIEFOLD_INLINE buffer_iterator operator+(ptrdiff_t n) const { return buffer_iterator(*this) += n; }
  AIEFOLD_INLINE buffer_iterator operator-(ptrdiff_t n) const { return *this + -n; }
  AIEFOLD_INLINE buffer_iterator operator++(int) { return ++*this - 1; }
  AIEFOLD_INLINE buffer_iterator operator--(int) { return --*this + 1; }
  AIEFOLD_INLINE ptrdiff_t operator-(buffer_iterator it) const {
    return (address() - it.address()) / ptrdiff_t(sizeof(Item));
  }
  AIEFOLD_INLINE bool operator==(buffer_iterator it) const { return address() == it.address(); }
  AIEFOLD_INLINE auto operator<=>(buffer_iterator it) const { return address() <=> it.address(); }

private:
  AIEFOLD_INLINE char *address() const { return first + index * ptrdiff_t(sizeof(Item)); }

  char *first;
  ptrdiff_t period, index;
};

template <typename T, unsigned N>
using vector_item = std::conditional_t<std::is_const_v<T>, const vector_at<T, N>, vector_at<T, N>>;

// A circle of `count` scalars that begins at `base`, entered at `start`.
template <typename Item, typename T> AIEFOLD_INLINE buffer_iterator<Item> circle(T *start, T *base, size_t count) {
  const ptrdiff_t item_bytes = sizeof(Item), bytes = count * bits_of<std::remove_const_t<T>> / 8;
  const ptrdiff_t entry = (const char *)start - (const char *)base;
  if (bytes <= 0 || bytes % item_bytes || entry % item_bytes || entry < 0 || entry >= bytes) [[unlikely]]
    fault("enters a circle of %td bytes at byte %td, in steps of %td", bytes, entry, item_bytes);
  return {base, bytes / item_bytes, entry / item_bytes};
}

} // namespace aiefold

namespace aie {

#define AIEFOLD_VECTOR_ITERATOR(kind, aligned)                                                                         \
  template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>                                           \
  using kind##_iterator = aiefold::buffer_iterator<aiefold::vector_item<T, N>, aligned>;                               \
  template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>                                           \
  using const_##kind##_iterator = kind##_iterator<const T, N>;                                                         \
  template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>                                           \
  AIEFOLD_INLINE kind##_iterator<T, N> begin_##kind(T *first) { return first; }                                        \
  template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>                                           \
  AIEFOLD_INLINE kind##_iterator<const T, N> cbegin_##kind(const T *first) { return first; }
AIEFOLD_VECTOR_ITERATOR(vector, true)
AIEFOLD_VECTOR_ITERATOR(restrict_vector, true)
AIEFOLD_VECTOR_ITERATOR(unaligned_vector, false)
#undef AIEFOLD_VECTOR_ITERATOR

// The size of a circle is a template argument or the last argument, and counts scalars.
#define AIEFOLD_CIRCLES(begin, kind, qualifier)                                                                        \
  template <size_t Count, aie_dm_resource = aie_dm_resource::none, typename T>                                         \
  AIEFOLD_INLINE auto begin##_##kind(qualifier T *start, std::type_identity_t<qualifier T> *base = nullptr) {          \
    return aiefold::circle<qualifier T>(start, base ? base : start, Count);                                            \
  }                                                                                                                    \
  template <aie_dm_resource = aie_dm_resource::none, typename T>                                                       \
  AIEFOLD_INLINE auto begin##_##kind(qualifier T *base, size_t count) {                                                \
    return aiefold::circle<qualifier T>(base, base, count);                                                            \
  }                                                                                                                    \
  template <unsigned N, size_t Count, aie_dm_resource = aie_dm_resource::none, typename T>                             \
  AIEFOLD_INLINE auto begin##_vector_##kind(qualifier T *start, std::type_identity_t<qualifier T> *base = nullptr) {   \
    return aiefold::circle<aiefold::vector_item<qualifier T, N>>(start, base ? base : start, Count);                   \
  }                                                                                                                    \
  template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>                                           \
  AIEFOLD_INLINE auto begin##_vector_##kind(qualifier T *base, size_t count) {                                         \
    return aiefold::circle<aiefold::vector_item<qualifier T, N>>(base, base, count);                                   \
  }
AIEFOLD_CIRCLES(begin, circular, )
AIEFOLD_CIRCLES(begin, random_circular, )
AIEFOLD_CIRCLES(cbegin, circular, const)
AIEFOLD_CIRCLES(cbegin, random_circular, const)
#undef AIEFOLD_CIRCLES

template <typename T> AIEFOLD_INLINE T *begin(T *first, size_t = 0) { return first; }
template <typename T> AIEFOLD_INLINE const T *cbegin(const T *first, size_t = 0) { return first; }

} // namespace aie
