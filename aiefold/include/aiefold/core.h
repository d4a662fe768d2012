// What a kernel sees of its core: the modes, memory accesses, and the ways out to the rest of the array.
//
// aiefold builds with AIEFOLD_HOSTED, and its runtime then supplies the hooks. In a build of your own they stand alone:
// a fault prints its message and aborts, and so does the use of a cascade, a stream or a lock.
#pragma once

#include <cstdarg>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

// In a hosted build each access through a pointer or a reference is checked, but none to a local variable. So
// arithmetic is cheap if it is inlined into the kernel, or if it is marked as unchecked, which is never inlined.
#define AIEFOLD_INLINE inline __attribute__((always_inline, no_sanitize("alignment", "bounds", "object-size")))
#define AIEFOLD_UNCHECKED \
  inline __attribute__((noinline, no_sanitize("thread", "kernel-address", "alignment", "bounds", "object-size")))

#ifdef AIEFOLD_HOSTED
#define AIEFOLD_HOOK(...) ;
#define AIEFOLD_HOOK_LINKAGE
#else
#define AIEFOLD_HOOK(...) { __VA_ARGS__; }
#define AIEFOLD_HOOK_LINKAGE inline
#endif

namespace aiefold {

// The hardware's codes. A core boots with floor and no saturation, and keeps its modes from call to call.
struct Modes {
  unsigned rounding = 0;
  unsigned saturation = 0;
};

#ifndef AIEFOLD_HOSTED
inline thread_local Modes standalone_modes;
#endif

// Each is a call, so read the modes once for a vector and not for each lane.
[[gnu::pure]] AIEFOLD_HOOK_LINKAGE Modes modes() noexcept AIEFOLD_HOOK(return standalone_modes)
AIEFOLD_HOOK_LINKAGE void set_modes(Modes modes) noexcept AIEFOLD_HOOK(standalone_modes = modes)

// Ends the call with a finding. The message goes on from the kernel's name: "reads lane 40 of 32".
[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] AIEFOLD_HOOK_LINKAGE void fault(const char *format, ...) noexcept
    AIEFOLD_HOOK(va_list values; va_start(values, format); std::fputs("aiefold: a kernel ", stderr);
                 std::vfprintf(stderr, format, values); std::fputc('\n', stderr); std::abort())

// The hardware's result of this operation, a literal such as "aie::tanh", has no public definition. A run says so once.
AIEFOLD_HOOK_LINKAGE void notice([[maybe_unused]] const char *operation) noexcept AIEFOLD_HOOK()

// Faults unless all the bytes lie in one of the call's buffers, on its stack or among its statics.
AIEFOLD_HOOK_LINKAGE void check_access(const void *, std::size_t /*bytes*/, bool /*writes*/) noexcept AIEFOLD_HOOK()

// These may suspend the call. A cascade moves 64 bytes at a time, and a stream 4.
#define AIEFOLD_NEEDS_ARRAY(what) AIEFOLD_HOOK(fault("uses " what ", which needs a design to run in"))
AIEFOLD_HOOK_LINKAGE void put_cascade(const void *, std::size_t /*bytes*/) noexcept AIEFOLD_NEEDS_ARRAY("the cascade")
AIEFOLD_HOOK_LINKAGE void get_cascade(void *, std::size_t /*bytes*/) noexcept AIEFOLD_NEEDS_ARRAY("the cascade")
AIEFOLD_HOOK_LINKAGE void put_stream(const void *, std::size_t /*bytes*/) noexcept AIEFOLD_NEEDS_ARRAY("a stream")
AIEFOLD_HOOK_LINKAGE void get_stream(void *, std::size_t /*bytes*/) noexcept AIEFOLD_NEEDS_ARRAY("a stream")
// A core numbers the locks of its south, west and north neighbours from 0, 16 and 32, and its own from 48.
AIEFOLD_HOOK_LINKAGE void acquire_at_least(unsigned /*lock*/, int) noexcept AIEFOLD_NEEDS_ARRAY("a lock")
AIEFOLD_HOOK_LINKAGE void acquire_exactly(unsigned /*lock*/, int) noexcept AIEFOLD_NEEDS_ARRAY("a lock")
AIEFOLD_HOOK_LINKAGE void release_lock(unsigned /*lock*/, int) noexcept AIEFOLD_NEEDS_ARRAY("a lock")

// The column times 65536, plus the row.
AIEFOLD_HOOK_LINKAGE unsigned core_id() noexcept AIEFOLD_HOOK(return 2)

AIEFOLD_INLINE unsigned rounding() { return modes().rounding; }
AIEFOLD_INLINE unsigned saturation() { return modes().saturation; }
AIEFOLD_INLINE void set_rounding(unsigned code) { set_modes({code, saturation()}); }
AIEFOLD_INLINE void set_saturation(unsigned code) { set_modes({rounding(), code}); }

// The hardware drops the low bits of a vector's address, and so moves other data without a word.
AIEFOLD_INLINE void check_alignment(const void *address, std::size_t bytes, std::size_t alignment, bool writes) {
  if (const std::size_t past = reinterpret_cast<std::uintptr_t>(address) % alignment) [[unlikely]]
    fault("%s a misaligned vector of %zu bytes: its address is %zu past a multiple of %zu", writes ? "writes" : "reads",
          bytes, past, alignment);
}

[[noreturn]] AIEFOLD_INLINE void leave_own_array() { fault("goes out of the bounds of a local or static array"); }

// It costs nothing where the compiler cannot tell which array the pointer came from.
AIEFOLD_INLINE void check_own_array(const void *address, std::size_t bytes) {
  if (__builtin_dynamic_object_size(address, 0) < bytes) [[unlikely]]
    leave_own_array();
}

// What the running call may read, and write: one range for each 2 MiB of addresses. So most checks need no call.
struct Window {
  std::uintptr_t start, bytes;
};
constexpr unsigned WINDOW_SHIFT = 21, WINDOW_COUNT = 256;

#if defined(AIEFOLD_HOSTED) && defined(__SANITIZE_THREAD__) && defined(__AVX__)
// GCC checks no read of a constant, and no operand of an asm.
extern const Window windows[2][WINDOW_COUNT];

template <std::size_t Bytes, bool Writes> AIEFOLD_INLINE void checked_copy(void *to, const void *from) {
  const std::uintptr_t at = reinterpret_cast<std::uintptr_t>(Writes ? to : from);
  const std::uintptr_t index = (at >> WINDOW_SHIFT) % WINDOW_COUNT;
  const std::uintptr_t offset = at - windows[Writes][index].start, bytes = windows[Writes][index].bytes;
  if (offset >= bytes || offset + Bytes > bytes) [[unlikely]]
    check_access(Writes ? to : from, Bytes, Writes);
  constexpr std::size_t step = Bytes < __BIGGEST_ALIGNMENT__ ? Bytes : __BIGGEST_ALIGNMENT__;
  if constexpr (Bytes < 16 || Bytes & (Bytes - 1)) {
    __builtin_memcpy(to, from, Bytes);
  } else {
    typedef int Part __attribute__((vector_size(step), aligned(1), may_alias));
#pragma GCC unroll 16
    for (std::size_t done = 0; done < Bytes / step; done++) {
      Part part;
      if constexpr (Writes) {
        __builtin_memcpy(&part, static_cast<const Part *>(from) + done, step);
        asm("vmovups %1, %0" : "=m"(static_cast<Part *>(to)[done]) : "v"(part));
      } else {
        asm volatile("vmovups %1, %0" : "=v"(part) : "m"(static_cast<const Part *>(from)[done]));
        __builtin_memcpy(static_cast<Part *>(to) + done, &part, step);
      }
    }
  }
}
#else
template <std::size_t Bytes, bool Writes> AIEFOLD_INLINE void checked_copy(void *to, const void *from) {
  check_access(Writes ? to : from, Bytes, Writes);
  __builtin_memcpy(to, from, Bytes);
}
#endif

// A vector's way from and to the kernel's memory. An alignment of 1 allows any address.
template <class T> AIEFOLD_INLINE T load(const void *from, std::size_t alignment) {
  check_alignment(from, sizeof(T), alignment, false);
  check_own_array(from, sizeof(T));
  T value;
  checked_copy<sizeof(T), false>(&value, from);
  return value;
}

template <class T> AIEFOLD_INLINE void store(void *to, const T &value, std::size_t alignment) {
  check_alignment(to, sizeof(T), alignment, true);
  check_own_array(to, sizeof(T));
  checked_copy<sizeof(T), true>(to, &value);
}

} // namespace aiefold

#undef AIEFOLD_NEEDS_ARRAY
#undef AIEFOLD_HOOK
#undef AIEFOLD_HOOK_LINKAGE
