// Calls a kernel on its core's own stack, so that it can be suspended, or abandoned after a fault.

#include <algorithm>
#include <array>
#include <cstring>
#include <link.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <utility>

#include "sandbox.h"

// Of Python's stable ABI, as its headers may not be installed.
extern "C" {
struct Py_buffer {
  void *buf, *obj;
  ssize_t len, itemsize;
  int readonly, ndim;
  void *format, *shape, *strides, *suboffsets, *internal;
};
int PyObject_GetBuffer(void *, Py_buffer *, int);
void PyBuffer_Release(Py_buffer *);
void *PyTuple_GetItem(void *, ssize_t);
unsigned long long PyLong_AsUnsignedLongLongMask(void *);
void *PyErr_NoMemory();

// Null unless AddressSanitizer is loaded.
[[gnu::weak]] void __asan_poison_memory_region(const void *, std::size_t);
[[gnu::weak]] void __asan_unpoison_memory_region(const void *, std::size_t);
[[gnu::weak]] void __sanitizer_start_switch_fiber(void **, const void *, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void *, const void **, std::size_t *);
}

namespace aiefold::sandbox {

Core *running = nullptr;

Guarded::Guarded(std::size_t size) {
  void *all = mmap(nullptr, size + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (all == MAP_FAILED || mprotect(static_cast<char *>(all) + GUARD_BYTES, size, PROT_READ | PROT_WRITE))
    throw std::bad_alloc();
  start = Address(all) + GUARD_BYTES, bytes = size;
}

Guarded::~Guarded() {
  char *all = reinterpret_cast<char *>(start - GUARD_BYTES);
  if (__asan_unpoison_memory_region)
    __asan_unpoison_memory_region(all, bytes + 2 * GUARD_BYTES);
  munmap(all, bytes + 2 * GUARD_BYTES);
}

namespace {

constexpr int PYBUF_STRIDES = 0x18;
constexpr std::size_t MOST_PASSING_BUFFERS = 2 * MOST_ARGUMENTS, MOST_KEPT_BYTES = 16 << 20;
std::jmp_buf in_python;

// Statics have gaps that a sanitizer's memcpy would object to.
void copy_statics(void *to, const void *from, std::size_t bytes) {
  if (!__asan_poison_memory_region)
    std::copy_n(static_cast<const char *>(from), bytes, static_cast<char *>(to));
  else
    std::copy_n(static_cast<const volatile char *>(from), bytes, static_cast<char *>(to));
}

// A sanitizer must be told of each change of stack.
const void *python_stack;
std::size_t python_stack_bytes;

void leave_for(const void *stack, std::size_t bytes, void **saved) {
  if (__sanitizer_start_switch_fiber)
    __sanitizer_start_switch_fiber(saved, stack, bytes);
}

void arrive(void *saved, const void **from = nullptr, std::size_t *bytes = nullptr) {
  if (__sanitizer_finish_switch_fiber)
    __sanitizer_finish_switch_fiber(saved, from, bytes);
}

// Integers and floats have registers of their own, so this one prototype fits every kernel.
template <class Result, std::size_t... I> Result invoke(Core &core, std::index_sequence<I...>) {
  const double *f = core.floats;
  using Function = Result (*)(double, double, double, double, double, double, double, double, decltype(I)...);
  return reinterpret_cast<Function>(core.function)(f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], core.integers[I]...);
}

void serve() {
  arrive(nullptr, &python_stack, &python_stack_bytes);
  for (constexpr std::make_index_sequence<MOST_ARGUMENTS> all;; suspend(RETURNED)) {
    if (Core &core = *running; core.returns_float)
      core.stop.result = __builtin_bit_cast(std::uint64_t, invoke<double>(core, all));
    else
      core.stop.result = invoke<std::uint64_t>(core, all);
  }
}

// swapcontext would cost two system calls, so a context only starts the stack.
[[gnu::noinline]] void switch_to(Core &core) {
  static void *saved;
  if (_setjmp(in_python))
    return arrive(saved);
  leave_for(bytes_of(core.stack), core.stack.bytes, &saved);
  if (std::exchange(core.has_context, true))
    _longjmp(core.context, 1);
  if (__asan_unpoison_memory_region)
    __asan_unpoison_memory_region(bytes_of(core.stack), core.stack.bytes);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = bytes_of(core.stack), .ss_flags = 0, .ss_size = core.stack.bytes};
  start.uc_link = nullptr;
  makecontext(&start, serve, 0);
  setcontext(&start);
}

void bring_named_buffers(const Core &core, Image &image) {
  std::vector<Range> named;
  for (const Buffer &buffer : core.buffers)
    if (image.undefined.holds(buffer.copy.start))
      named.push_back(buffer.copy);
  if (std::ranges::is_permutation(named, image.named))
    return;
  mprotect(bytes_of(image.undefined), image.undefined.bytes, PROT_NONE);
  for (const Range &range : image.named = named)
    mprotect(bytes_of(range), range.bytes, PROT_READ | PROT_WRITE);
}

void bring_statics(Core &core, Image &image) {
  if (image.owner == &core)
    return;
  char *statics = bytes_of(image.statics);
  if (image.owner)
    copy_statics(image.owner->statics[&image].data(), statics, image.statics.bytes);
  copy_statics(statics, core.statics.try_emplace(&image, image.initial).first->second.data(), image.statics.bytes);
  image.owner = &core;
  if (image.undefined.bytes)
    bring_named_buffers(core, image);
}

// No hook sees the C library's accesses, or those of a few copies that the compiler writes out. For these a buffer ends
// as near to its guard as its alignment allows, and has a pattern on both sides.
constexpr std::size_t MARGIN_BYTES = 256, ALIGNMENT = 64, PAGE_BYTES = 1 << 16;
const std::vector<char> pattern(MARGIN_BYTES, char(0xA5));

std::array<Range, 2> margins_of(const Buffer &buffer) {
  if (buffer.memory.empty() || __asan_poison_memory_region)
    return {};
  const Range copy = buffer.copy;
  return {{{copy.start - MARGIN_BYTES, MARGIN_BYTES}, {copy.end(), buffer.memory.front().end() - copy.end()}}};
}

void fill_margins(const Buffer &buffer) {
  for (Range margin : margins_of(buffer))
    std::copy_n(pattern.data(), margin.bytes, bytes_of(margin));
}

void check_margins(Core &core) {
  for (const Buffer *buffer : core.in_use)
    for (Range margin : margins_of(*buffer))
      if (!std::equal(pattern.data(), pattern.data() + margin.bytes, bytes_of(margin))) {
        fill_margins(*buffer);
        if (std::exchange(core.reason, FAULT) != FAULT)
          std::snprintf(core.stop.text, sizeof core.stop.text, "writes out of bounds: %s %s",
                        margin.start < buffer->copy.start ? "before" : "past", name_of(*buffer).c_str());
      }
}

void place(Buffer &buffer, std::size_t misalignment) {
  const std::size_t aligned_bytes = (misalignment + buffer.real.bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  if (buffer.memory.empty() || buffer.memory.front().bytes < MARGIN_BYTES + aligned_bytes) {
    buffer.memory.clear();
    buffer.memory.emplace_back((MARGIN_BYTES + aligned_bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES);
  }
  buffer.copy = {buffer.memory.front().end() - aligned_bytes + misalignment, buffer.real.bytes};
  fill_margins(buffer);
  if (__asan_poison_memory_region) {
    __asan_poison_memory_region(bytes_of(buffer.copy) - GUARD_BYTES / 2, buffer.copy.bytes + GUARD_BYTES);
    __asan_unpoison_memory_region(bytes_of(buffer.copy), buffer.copy.bytes);
  }
}

// The design's buffer that holds these bytes, or else one for them alone. The list has the latest first.
Buffer &buffer_for(Core &core, Range real) {
  auto &all = core.buffers;
  auto found = std::ranges::find_if(all, [&](const Buffer &each) {
    return each.lasts ? each.real.holds(real.start) : each.real.start == real.start && each.real.bytes == real.bytes;
  });
  if (found == all.end()) {
    auto passes = [](const Buffer &each) { return !each.lasts; };
    if (std::size_t(std::ranges::count_if(all, passes)) < MOST_PASSING_BUFFERS)
      found = all.emplace(all.end());
    else
      found = std::prev(std::find_if(all.rbegin(), all.rend(), passes).base());
    found->real = real;
    place(*found, 0);
  }
  all.splice(all.begin(), all, found);
  return *found;
}

// Arguments that overlap share one copy.
Range with_overlapping(Range range, const Range *others, int count) {
  for (int at = 0; at < count; at++)
    if (Range other = others[at];
        other.start < range.end() && range.start < other.end() && !range.holds(other.start, other.bytes)) {
      Address start = std::min(range.start, other.start);
      range = {start, std::max(range.end(), other.end()) - start};
      at = -1;
    }
  return range;
}

bool pass_arguments(Core &core, const char *kinds, void *tuple) {
  Range arrays[MOST_ARGUMENTS];
  bool is_read_only[MOST_ARGUMENTS];
  const int count = std::strlen(kinds);
  for (int at = 0; at < count; at++)
    if (Py_buffer view; kinds[at] == 'p') {
      if (PyObject_GetBuffer(PyTuple_GetItem(tuple, at), &view, PYBUF_STRIDES))
        return false;
      arrays[at] = {Address(view.buf), std::size_t(view.len)}, is_read_only[at] = view.readonly;
      PyBuffer_Release(&view);
    }
  core.in_use.clear();
  if (core.image->undefined.bytes)
    for (Buffer &named : core.buffers)
      if (core.image->undefined.holds(named.copy.start))
        core.in_use.push_back(&named), named.argument = -1, named.is_read_only = false;
  for (int at = 0, integers = 0, floats = 0; at < count; at++) {
    if (kinds[at] == 'p') {
      Buffer &buffer = buffer_for(core, with_overlapping(arrays[at], arrays, count));
      if (std::ranges::find(core.in_use, &buffer) == core.in_use.end())
        core.in_use.push_back(&buffer), buffer.argument = at, buffer.is_read_only = true;
      buffer.is_read_only &= is_read_only[at];
      core.integers[integers++] = buffer.copy.start + (arrays[at].start - buffer.real.start);
    } else if (std::uint64_t bits = PyLong_AsUnsignedLongLongMask(PyTuple_GetItem(tuple, at)); kinds[at] == 'f')
      core.floats[floats++] = __builtin_bit_cast(double, bits);
    else
      core.integers[integers++] = bits;
  }
  return true;
}

} // namespace

void suspend(Reason reason) {
  running->reason = reason;
  if (_setjmp(running->context))
    return arrive(running->sanitizer_stack, &python_stack, &python_stack_bytes);
  leave_for(python_stack, python_stack_bytes, &running->sanitizer_stack);
  _longjmp(in_python, 1);
}

extern "C" {

// Runs the core's call until it returns, faults or needs the array.
int aiefold_resume(Core *core) {
  catch_crashes();
  bring_statics(*core, *core->image);
  running = core;
  open_memory();
  switch_to(*core);
  running = nullptr;
  std::fflush(stdout);
  check_margins(*core);
  if (core->reason == FAULT) {
    core->has_context = false;
    return FAULT;
  }
  for (Buffer *buffer : core->in_use)
    if (!buffer->is_read_only)
      std::memcpy(bytes_of(buffer->real), bytes_of(buffer->copy), buffer->real.bytes);
  if (core->reason == RETURNED)
    core->buffers.remove_if([](const Buffer &each) { return !each.lasts && each.real.bytes > MOST_KEPT_BYTES; });
  return core->reason;
}

// A kind is p for an array, i for an integer and f for a float's bits. The result's comes first.
struct Callee {
  Image *image;
  void *function;
  const char *kinds;
};

int aiefold_call(Core *core, const Callee *entry, void *arguments) try {
  core->image = entry->image, core->function = entry->function, core->returns_float = entry->kinds[0] == 'f';
  core->stop.function = Address(core->function) - core->image->whole.start;
  if (core->reason != RETURNED) // The last call was given up.
    core->has_context = false;
  return pass_arguments(*core, entry->kinds + 1, arguments) ? aiefold_resume(core) : FAULT;
} catch (const std::bad_alloc &) {
  return PyErr_NoMemory(), FAULT;
}

Core *aiefold_new_core(unsigned id, double most_seconds) try {
  Core *core = new Core;
  return core->id = id, core->most_seconds = most_seconds, core;
} catch (const std::bad_alloc &) {
  return static_cast<Core *>(PyErr_NoMemory());
}

void aiefold_delete_core(Core *core) {
  for (auto &[image, _] : core->statics)
    if (image->owner == core)
      image->owner = nullptr;
  delete core;
}

// A buffer of the design. `symbol` is where the object looks for it, if it names it.
void aiefold_add_buffer(Core *core, Address start, std::size_t bytes, std::size_t misalignment, Address symbol) try {
  Buffer &buffer = core->buffers.emplace_front();
  buffer.real = {start, bytes}, buffer.copy = {symbol, bytes}, buffer.lasts = true;
  if (!symbol)
    place(buffer, misalignment);
} catch (const std::bad_alloc &) {
  PyErr_NoMemory();
}

// Each core starts with the statics as they are now.
void aiefold_keep_statics(Image *image) {
  image->initial.resize(image->statics.bytes);
  copy_statics(image->initial.data(), bytes_of(image->statics), image->statics.bytes);
}

// The loaded object that holds this address. Its statics are what stays writable after relocation.
Image *aiefold_image(Address inside, Address undefined, std::size_t undefined_bytes) {
  Image *image = new Image;
  image->whole.start = inside, image->undefined = {undefined, undefined_bytes};
  dl_iterate_phdr(
      [](dl_phdr_info *object, std::size_t, void *found) {
        Address end = 0, statics = 0;
        for (auto *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
          if (part->p_type == PT_LOAD)
            end = part->p_vaddr + part->p_memsz, statics = part->p_vaddr;
          else if (part->p_type == PT_GNU_RELRO)
            statics = std::max<Address>(statics, part->p_vaddr + part->p_memsz);
        }
        Image &image = *static_cast<Image *>(found);
        if (!Range{object->dlpi_addr, end}.holds(image.whole.start))
          return 0;
        image.whole = {object->dlpi_addr, end}, image.statics = {object->dlpi_addr + statics, end - statics};
        return 1;
      },
      image);
  mprotect(bytes_of(image->undefined), undefined_bytes, PROT_NONE);
  aiefold_keep_statics(image);
  return image;
}
}

} // namespace aiefold::sandbox
