// What the tests' snippets of C++ are wrapped in, and hooks that record what a snippet does to its core.
#include <aie_api/aie.hpp>
#include <csetjmp>

static std::jmp_buf faulted;
static aiefold::Modes core_modes;
static char *log_end, *port_in;
static unsigned char *written;

template <typename... Values> static void record(const char *format, Values... values) {
  log_end += std::sprintf(log_end, format, values...);
}

static void emit_bytes(const void *from, size_t bytes) {
  written = (unsigned char *)std::memcpy(written, from, bytes) + bytes;
}
static void take_bytes(void *to, size_t bytes) { std::memcpy(to, std::exchange(port_in, port_in + bytes), bytes); }

namespace aiefold {

Modes modes() noexcept { return core_modes; }
void set_modes(Modes modes) noexcept { core_modes = modes; }
void fault(const char *format, ...) noexcept {
  va_list values;
  va_start(values, format);
  log_end += std::vsprintf(log_end, format, values);
  std::longjmp(faulted, 1);
}
void notice(const char *operation) noexcept { record("notice %s;", operation); }
void check_access(const void *, size_t, bool) noexcept {}
void put_cascade(const void *from, size_t bytes) noexcept {
  record("put cascade %zu;", bytes), emit_bytes(from, bytes);
}
void get_cascade(void *to, size_t bytes) noexcept { record("get cascade %zu;", bytes), take_bytes(to, bytes); }
void put_stream(const void *from, size_t bytes) noexcept { record("put stream %zu;", bytes), emit_bytes(from, bytes); }
void get_stream(void *to, size_t bytes) noexcept { record("get stream %zu;", bytes), take_bytes(to, bytes); }
void acquire_at_least(unsigned lock, int value) noexcept { record("lock %u >= %d;", lock, value); }
void acquire_exactly(unsigned lock, int value) noexcept { record("lock %u == %d;", lock, value); }
void release_lock(unsigned lock, int value) noexcept { record("lock %u += %d;", lock, value); }
unsigned core_id() noexcept { return 3 << 16 | 5; }

} // namespace aiefold

template <typename T> static void emit(const T &value) { emit_bytes(&value, sizeof value); }
// A byte for each bit.
template <unsigned N> static void emit(const aie::mask<N> &m) {
  for (unsigned i = 0; i < N; ++i) emit(m.test(i));
}
template <typename A, typename B> static void emit(const std::pair<A, B> &two) { emit(two.first), emit(two.second); }
template <typename... Ts> static void emit(const std::tuple<Ts...> &all) {
  std::apply([](const auto &...each) { (emit(each), ...); }, all);
}

using Snippet = void(char *memory, int n);

// Gives the number of bytes that the snippet emitted, or -1 after a fault.
extern "C" int run(Snippet *snippet, char *memory, int n, unsigned rounding, unsigned saturation,
                   unsigned char *out, char *log) {
  core_modes = {rounding, saturation}, log_end = log, port_in = memory, written = out;
  if (setjmp(faulted)) return -1;
  snippet(memory, n);
  return written - out;
}

// `p` points to the memory, whose first vectors are `a` and `b`. `s` is a lane of b.
#define SNIPPET(name, type, lanes, ...)                                                                                \
  extern "C" void name(char *memory, int n) {                                                                          \
    using T = type;                                                                                                    \
    constexpr unsigned N = lanes;                                                                                      \
    using V = aie::vector<T, N>;                                                                                       \
    T *p = (T *)memory;                                                                                                \
    V a = ((V *)memory)[0], b = ((V *)memory)[1];                                                                      \
    const T s = b.get(1);                                                                                              \
    __VA_ARGS__;                                                                                                       \
  }
