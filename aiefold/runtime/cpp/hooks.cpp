// What a compiled kernel calls: the hooks of aiefold/core.h, and those that the compiler puts before each access.

#include <algorithm>
#include <cstring>
#include <dlfcn.h>

#include "sandbox.h"

namespace aiefold {
Window windows[2][WINDOW_COUNT];
}

namespace aiefold::sandbox {
namespace {

// What the running kernel may read, and write.
std::vector<Range> allowed[2];

void set_windows(Range range, bool writes, Window window) {
  for (Address at = range.start >> WINDOW_SHIFT; at <= range.end() >> WINDOW_SHIFT; at++)
    windows[writes][at % WINDOW_COUNT] = window;
}

void allow(Range range, bool writes) {
  allowed[writes].push_back(range);
  set_windows(range, writes, {range.start, range.bytes});
}

void open(const Buffer &buffer) {
  std::memcpy(bytes_of(buffer.copy), bytes_of(buffer.real), buffer.real.bytes);
  allow(buffer.copy, false);
  if (!buffer.is_read_only)
    allow(buffer.copy, true);
}

[[gnu::noinline]] void check_elsewhere(Address at, std::size_t bytes, bool writes) {
  if (!running || !bytes || std::ranges::any_of(allowed[writes], [=](Range each) { return each.holds(at, bytes); }))
    return;
  const char *verb = writes ? "writes" : "reads", *unit = bytes == 1 ? "byte" : "bytes";
  for (Buffer &buffer : running->buffers) {
    const Range copy = buffer.copy;
    if (!buffer.is_near(at))
      continue;
    const bool is_open = std::ranges::count(running->in_use, &buffer);
    if (!is_open && !buffer.lasts)
      fault("%s far out of bounds, or through a pointer that it has kept from an earlier call", verb);
    if (!is_open)
      buffer.argument = -1, buffer.is_read_only = false;
    if (copy.holds(at, bytes) && !is_open) {
      running->in_use.push_back(&buffer);
      return open(buffer);
    }
    static std::string name;
    name = name_of(buffer);
    if (!copy.holds(at, bytes))
      fault("%s out of bounds: %zu %s at offset %td of %s, which has %zu bytes", verb, bytes, unit,
            std::ptrdiff_t(at - copy.start), name.c_str(), copy.bytes);
    if (writes && buffer.is_read_only)
      fault("writes to %s, which is a read-only array", name.c_str());
    return;
  }
  if (running->image->whole.holds(at))
    fault("%s out of the bounds of its statics", writes ? "writes to a constant, or" : "reads");
  // Such as `stderr`, for a line of debugging.
  Dl_info library;
  if (!writes && dladdr(reinterpret_cast<void *>(at), &library) && !running->image->undefined.holds(at))
    return;
  running->stop.wild_address = at;
  fault("%s out of bounds: %zu %s at %#zx, which is in none of its buffers", verb, bytes, unit, at);
}

inline void check(const void *address, std::size_t bytes, bool writes) {
  const Window window = windows[writes][(Address(address) >> WINDOW_SHIFT) % WINDOW_COUNT];
  if (!Range{window.start, window.bytes}.holds(Address(address), bytes)) [[unlikely]]
    check_elsewhere(Address(address), bytes, writes);
}

void use_lock(Reason reason, unsigned lock, int value) {
  running->stop.lock = lock, running->stop.value = value;
  suspend(reason);
}

} // namespace

void open_memory() {
  for (bool writes : {false, true}) {
    for (Range range : allowed[writes])
      set_windows(range, writes, {});
    allowed[writes].clear();
    allow(running->stack, writes);
    allow(writes ? running->image->statics : running->image->whole, writes);
  }
  for (const Buffer *buffer : running->in_use)
    open(*buffer);
}

#define CHECKED(bytes)                                                                                                 \
  void __tsan_read##bytes(void *at) { check(at, bytes, false); }                                                       \
  void __tsan_write##bytes(void *at) { check(at, bytes, true); }                                                       \
  void __asan_load##bytes##_noabort(void *at) { check(at, bytes, false); }                                             \
  void __asan_store##bytes##_noabort(void *at) { check(at, bytes, true); }

extern "C" {
// GCC calls the first names, and Clang the second. No sanitizer's own library is linked.
CHECKED(1) CHECKED(2) CHECKED(4) CHECKED(8) CHECKED(16)
void __tsan_read_range(void *at, std::size_t bytes) { check(at, bytes, false); }
void __tsan_write_range(void *at, std::size_t bytes) { check(at, bytes, true); }
void __asan_loadN_noabort(void *at, std::size_t bytes) { check(at, bytes, false); }
void __asan_storeN_noabort(void *at, std::size_t bytes) { check(at, bytes, true); }
void __tsan_vptr_update(void *at, void *) { check(at, sizeof at, true); }
void __tsan_init() {}
void __asan_handle_no_return() {}

void *__wrap_memmove(void *to, const void *from, std::size_t bytes) {
  check(from, bytes, false), check(to, bytes, true);
  return std::memmove(to, from, bytes);
}
void *__wrap_memcpy(void *to, const void *from, std::size_t bytes) { return __wrap_memmove(to, from, bytes); }
void *__wrap_memset(void *to, int value, std::size_t bytes) {
  check(to, bytes, true);
  return std::memset(to, value, bytes);
}
// For an access through a pointer that is misaligned, or that has left an array whose size the compiler knows.
struct AlignedAccess {
  const void *file, *line_and_column, *type;
  unsigned char log_alignment;
};
void __wrap___ubsan_handle_type_mismatch_v1(const AlignedAccess *access, Address at) {
  const std::size_t here = 1 << access->log_alignment;
  if (at % here == 0)
    leave_own_array();
  // A core moves a scalar in words of at most 4 bytes.
  const bool is_vector = here >= 16;
  if (const std::size_t alignment = is_vector ? here : std::min<std::size_t>(here, 4); at % alignment)
    fault("uses a misaligned %s: its address is %zu past a multiple of %zu", is_vector ? "vector" : "scalar",
          at % alignment, alignment);
}
struct IndexedArray {
  const void *file, *line_and_column;
  const char *type;
};
void __wrap___ubsan_handle_out_of_bounds(const IndexedArray *array, int index) {
  // A type's name follows two numbers of 16 bits.
  fault("indexes out of bounds: %d in an array of type %s", index, array->type + 4);
}
void __wrap___ubsan_handle_missing_return() { fault("reaches the end of a function that must return a value"); }
// A core's statics are never destroyed.
int __wrap___cxa_atexit() { return 0; }
void __wrap_exit(int status) { fault("calls exit(%d)", status); }
void __wrap___assert_fail(const char *condition) { fault("fails the assertion `%s`", condition); }
void __wrap__ZSt21__glibcxx_assert_failPKciS0_S0_(const char *, int, const char *, const char *condition) {
  fault("fails the standard library's check `%s`", condition);
}
void __wrap___stack_chk_fail() { fault("writes out of the bounds of a local array"); }
void __wrap_malloc() { fault("allocates memory, and a core has no heap"); }
[[gnu::alias("__wrap_exit")]] void __wrap__exit(int), __wrap__Exit(int);
[[gnu::alias("__wrap_malloc")]] void __wrap_calloc(), __wrap__Znwm(), __wrap__Znam();
}

} // namespace aiefold::sandbox

namespace aiefold {
using namespace sandbox;

Modes modes() noexcept { return running->modes; }
void set_modes(Modes modes) noexcept { running->modes = modes; }
unsigned core_id() noexcept { return running->id; }
void check_access(const void *at, std::size_t bytes, bool writes) noexcept { check(at, bytes, writes); }

void notice(const char *operation) noexcept {
  if (std::ranges::count(running->noticed, operation))
    return;
  running->noticed.push_back(operation);
  std::snprintf(running->stop.text, sizeof running->stop.text, "%s", operation);
  suspend(NOTICE);
}

void put_cascade(const void *data, std::size_t bytes) noexcept {
  Stop &stop = running->stop;
  for (std::size_t done = 0; done + CASCADE_BYTES <= bytes; done += CASCADE_BYTES) {
    while (stop.put == stop.room)
      suspend(PUT_CASCADE);
    std::memcpy(stop.outgoing[stop.put++], static_cast<const char *>(data) + done, CASCADE_BYTES);
  }
}

void get_cascade(void *data, std::size_t bytes) noexcept {
  Stop &stop = running->stop;
  for (std::size_t done = 0; done + CASCADE_BYTES <= bytes; done += CASCADE_BYTES) {
    while (stop.taken == stop.arrived)
      suspend(GET_CASCADE);
    std::memcpy(static_cast<char *>(data) + done, stop.incoming[stop.taken++], CASCADE_BYTES);
  }
}

void put_stream(const void *data, std::size_t bytes) noexcept {
  for (std::size_t done = 0; done + sizeof(int) <= bytes; done += sizeof(int)) {
    std::memcpy(&running->stop.value, static_cast<const char *>(data) + done, sizeof(int));
    suspend(PUT_STREAM);
  }
}

void get_stream(void *data, std::size_t bytes) noexcept {
  for (std::size_t done = 0; done + sizeof(int) <= bytes; done += sizeof(int)) {
    suspend(GET_STREAM);
    std::memcpy(static_cast<char *>(data) + done, &running->stop.value, sizeof(int));
  }
}

void acquire_at_least(unsigned lock, int value) noexcept { use_lock(AT_LEAST, lock, value); }
void acquire_exactly(unsigned lock, int value) noexcept { use_lock(EXACTLY, lock, value); }
void release_lock(unsigned lock, int value) noexcept { use_lock(RELEASE, lock, value); }

} // namespace aiefold
