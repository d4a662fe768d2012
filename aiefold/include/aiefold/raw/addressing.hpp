// The address generators, which step a pointer through two or three nested loops.
#pragma once

#include "../core.h"

using addr_t = int;

template <typename T> AIEFOLD_INLINE T *byte_incr(T *pointer, int bytes) { return (T *)((char *)pointer + bytes); }

// A loop takes `num` steps of its own increment. The step after them is that of the next loop out.
template <typename T>
AIEFOLD_INLINE T *add_3d_byte(T *pointer, int inc3, int num1, addr_t &count1, int inc1,
                              int num2, addr_t &count2, int inc2) {
  if (count1++ < num1) return byte_incr(pointer, inc1);
  count1 = 0;
  if (count2++ < num2) return byte_incr(pointer, inc2);
  count2 = 0;
  return byte_incr(pointer, inc3);
}

template <typename T> AIEFOLD_INLINE T *add_2d_byte(T *pointer, int inc2, int num1, addr_t &count1, int inc1) {
  addr_t count2 = 0;
  return add_3d_byte(pointer, inc2, num1, count1, inc1, 0, count2, 0);
}

template <typename T>
AIEFOLD_INLINE T *add_3d_ptr(T *pointer, int inc3, int num1, addr_t &count1, int inc1,
                             int num2, addr_t &count2, int inc2) {
  return add_3d_byte(pointer, inc3 * sizeof(T), num1, count1, inc1 * sizeof(T), num2, count2, inc2 * sizeof(T));
}

template <typename T> AIEFOLD_INLINE T *add_2d_ptr(T *pointer, int inc2, int num1, addr_t &count1, int inc1) {
  return add_2d_byte(pointer, inc2 * sizeof(T), num1, count1, inc1 * sizeof(T));
}

struct dims_2d_t {
  constexpr dims_2d_t(unsigned num1, int inc1, int inc2, addr_t count1 = 0)
      : num1(num1), inc1(inc1), inc2(inc2), count1(count1) {}
  int num1, inc1, inc2;
  addr_t count1;
};

struct dims_3d_t {
  constexpr dims_3d_t(unsigned num1, int inc1, unsigned num2, int inc2, int inc3, addr_t count1 = 0, addr_t count2 = 0)
      : num1(num1), inc1(inc1), num2(num2), inc2(inc2), inc3(inc3), count1(count1), count2(count2) {}
  int num1, inc1, num2, inc2, inc3;
  addr_t count1, count2;
};

// From sizes and strides, innermost first: an outer step also undoes those of the loops inside.
constexpr dims_2d_t dims_2d_from_steps(int size1, int step1, int step2) {
  return dims_2d_t(size1 - 1, step1, step2 - (size1 - 1) * step1);
}

constexpr dims_3d_t dims_3d_from_steps(int size1, int step1, int size2, int step2, int step3) {
  const int span1 = (size1 - 1) * step1, span2 = (size2 - 1) * step2;
  return dims_3d_t(size1 - 1, step1, size2 - 1, step2 - span1, step3 - span2 - span1);
}

template <typename T> AIEFOLD_INLINE T *add_2d_byte(T *pointer, dims_2d_t &d) {
  return add_2d_byte(pointer, d.inc2, d.num1, d.count1, d.inc1);
}
template <typename T> AIEFOLD_INLINE T *add_2d_ptr(T *pointer, dims_2d_t &d) {
  return add_2d_ptr(pointer, d.inc2, d.num1, d.count1, d.inc1);
}
template <typename T> AIEFOLD_INLINE T *add_3d_byte(T *pointer, dims_3d_t &d) {
  return add_3d_byte(pointer, d.inc3, d.num1, d.count1, d.inc1, d.num2, d.count2, d.inc2);
}
template <typename T> AIEFOLD_INLINE T *add_3d_ptr(T *pointer, dims_3d_t &d) {
  return add_3d_ptr(pointer, d.inc3, d.num1, d.count1, d.inc1, d.num2, d.count2, d.inc2);
}
