// The state that the parts of the sandbox share. Python's lock lets one kernel run at a time.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <vector>

#include <aiefold/core.h>

namespace aiefold::sandbox {

using Address = std::uintptr_t;
constexpr int MOST_ARGUMENTS = 32, MOST_FLOATS = 8, MOST_FRAMES = 32, CASCADE_ENTRIES = 4;
constexpr std::size_t CASCADE_BYTES = 64, GUARD_BYTES = 1 << 20, STACK_BYTES = 8 << 20;

struct Range {
  Address start = 0;
  std::size_t bytes = 0;
  bool operator==(const Range &) const = default;
  Address end() const { return start + bytes; }
  bool holds(Address at, std::size_t count = 1) const { return at - start < bytes && count <= end() - at; }
};

inline char *bytes_of(const Range &range) { return reinterpret_cast<char *>(range.start); }

// Memory between two stretches that nothing may touch.
struct Guarded : Range {
  explicit Guarded(std::size_t bytes);
  Guarded(const Guarded &) = delete;
  ~Guarded();
};

// A kernel works on a copy of each buffer. So buffers lie far apart, and a call that faults changes none of them.
struct Buffer {
  Range real, copy;
  // A buffer of the design outlasts a call, and a kernel may keep a pointer to it.
  bool lasts = false, is_read_only = false;
  // Which argument of the present call it is, or -1.
  int argument = -1;
  std::list<Guarded> memory;

  bool is_near(Address at) const { return Range{copy.start - GUARD_BYTES, copy.bytes + 2 * GUARD_BYTES}.holds(at); }
};

inline std::string name_of(const Buffer &buffer) {
  return buffer.argument < 0 ? "a buffer that is no argument" : "argument " + std::to_string(buffer.argument);
}

struct Core;

// A compiled object. It is loaded once, and its statics are those of the core that ran it last.
struct Image {
  // The last has room for the symbols that it uses and does not define.
  Range whole, statics, undefined;
  std::vector<char> initial;
  Core *owner = nullptr;
  // The parts of `undefined` that are buffers of the owner. Any use of the rest is a crash.
  std::vector<Range> named;
};

// Why a call has come back to Python. sandbox.py has the same list, and the same `Stop`.
enum Reason { RETURNED, FAULT, NOTICE, PUT_CASCADE, GET_CASCADE, PUT_STREAM, GET_STREAM, AT_LEAST, EXACTLY, RELEASE };

struct Stop {
  // The last two are offsets in the object.
  std::uint64_t result, wild_address, function, frames[MOST_FRAMES];
  // `value` is for a lock, or a stream's word.
  int frame_count, lock, value;
  // In words of the cascades: what the call may get and put without stopping, and what it has.
  int arrived, room, taken, put;
  char incoming[CASCADE_ENTRIES][CASCADE_BYTES], outgoing[CASCADE_ENTRIES][CASCADE_BYTES], text[512];
};

struct Core {
  Stop stop{};
  Reason reason = RETURNED;
  unsigned id = 0;
  double most_seconds = 0;
  Modes modes;
  std::list<Buffer> buffers;
  std::map<Image *, std::vector<char>> statics;
  std::vector<const char *> noticed;
  Guarded stack{STACK_BYTES};
  std::jmp_buf context;
  bool has_context = false;
  void *sanitizer_stack = nullptr;

  // The present call.
  Image *image = nullptr;
  void *function = nullptr;
  bool returns_float = false;
  std::uint64_t integers[MOST_ARGUMENTS]{};
  double floats[MOST_FLOATS]{};
  std::vector<Buffer *> in_use;
};

extern Core *running;

// Copies the running call's buffers in, and lets it use them, its stack and its statics.
void open_memory();
void suspend(Reason reason);
// Turns the signals of a crash, and a call that never ends, into faults.
void catch_crashes();

} // namespace aiefold::sandbox
