// Ends a call with a fault: for a hook, for a signal, or because it never returns.

#include <atomic>
#include <csignal>
#include <ctime>
#include <pthread.h>
#include <unistd.h>
#include <unwind.h>

#include "sandbox.h"

// Of Python's stable ABI. They only read and set flags.
extern "C" {
int PyOS_InterruptOccurred();
void PyErr_SetInterrupt();
}

namespace aiefold::sandbox {
namespace {

constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGVTALRM};
constexpr int TICKS_PER_SECOND = 10;
struct sigaction earlier[NSIG];
pthread_t kernel_thread;
std::atomic<int> ticks;
std::atomic<bool> is_unwinding;

// Its timer counts the thread's processor time, which stands still at a breakpoint, and runs only while kernels do.
struct Thread {
  std::vector<char> signal_stack = std::vector<char>(1 << 18);
  timer_t timer;
  std::atomic<bool> is_timed = false;

  Thread() {
    const stack_t stack{.ss_sp = signal_stack.data(), .ss_flags = 0, .ss_size = signal_stack.size()};
    sigaltstack(&stack, nullptr);
  }
  ~Thread() {
    const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
    sigaltstack(&none, nullptr);
    stop_timer();
  }
  void start_timer() {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID, event.sigev_signo = SIGVTALRM, event._sigev_un._tid = gettid();
    event.sigev_value.sival_ptr = this;
    const itimerspec often{{0, 1'000'000'000 / TICKS_PER_SECOND}, {0, 1'000'000'000 / TICKS_PER_SECOND}};
    if ((is_timed = !timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer)))
      timer_settime(timer, 0, &often, nullptr);
  }
  void stop_timer() {
    if (is_timed)
      is_timed = false, timer_delete(timer);
  }
};
thread_local Thread this_thread;

void note_caller(Address at) {
  if (Stop &stop = running->stop; running->image->whole.holds(at))
    stop.frames[stop.frame_count++] = at - running->image->whole.start;
}

// After a jump to no code, the unwinder cannot find the caller.
Address return_address([[maybe_unused]] const mcontext_t &registers, [[maybe_unused]] Address fault_at) {
#if defined(__x86_64__)
  if (Address(registers.gregs[REG_RIP]) == fault_at && running->stack.holds(registers.gregs[REG_RSP]))
    return *reinterpret_cast<Address *>(registers.gregs[REG_RSP]);
#elif defined(__aarch64__)
  if (registers.pc == fault_at)
    return registers.regs[30];
#endif
  return 0;
}

void on_signal(int signal, siginfo_t *info, void *context) {
  const bool is_in_kernel = running && pthread_equal(kernel_thread, pthread_self());
  if (signal == SIGVTALRM && info->si_code == SI_TIMER) {
    if (!is_in_kernel)
      static_cast<Thread *>(info->si_value.sival_ptr)->stop_timer();
    else if (++ticks > running->most_seconds * TICKS_PER_SECOND)
      fault("has not returned after %g s; AIEFOLD_KERNEL_SECONDS sets that limit", running->most_seconds);
    else if (ticks > 1 && PyOS_InterruptOccurred()) // Asking has cleared the Ctrl-C, which Python must still raise.
      PyErr_SetInterrupt(), fault("is interrupted");
    return;
  }
  if (!is_in_kernel || signal == SIGVTALRM) {
    // The earlier handler may in turn pass it on to this one.
    sigaction(signal, &earlier[signal], nullptr);
    earlier[signal] = {};
    raise(signal);
    return;
  }
  if (is_unwinding) // The stack is too damaged to tell more.
    suspend(FAULT);
  const Address at = Address(info->si_addr);
  if (signal == SIGFPE)
    fault("divides an integer by zero, or the least one by -1");
  if (signal == SIGABRT)
    fault("aborts");
  if (signal == SIGILL || signal == SIGTRAP)
    fault("traps, as on a path whose behaviour is undefined");
  if (Range{running->stack.start - GUARD_BYTES, GUARD_BYTES}.holds(at))
    fault("overflows its stack, of %zu MiB here", STACK_BYTES >> 20);
  if (info->si_code == SI_KERNEL)
    fault("crashes: a pointer is wild, or misaligned for the vector that it points to");
  for (const Buffer *buffer : running->in_use)
    if (buffer->is_near(at))
      fault("goes out of bounds: to offset %td of %s, which has %zu bytes", std::ptrdiff_t(at - buffer->copy.start),
            name_of(*buffer).c_str(), buffer->copy.bytes);
  running->stop.wild_address = at;
  note_caller(return_address(static_cast<ucontext_t *>(context)->uc_mcontext, at) - 1);
  fault("crashes at the address %#zx, which is in none of its buffers", at);
}

_Unwind_Reason_Code note_frame(_Unwind_Context *frame, void *) {
  int is_exact = 0;
  const Address next = _Unwind_GetIPInfo(frame, &is_exact);
  note_caller(next - !is_exact);
  return running->stop.frame_count < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

} // namespace

void catch_crashes() {
  // Python's faulthandler, for one, may have come or gone since the last call.
  struct sigaction now, ours{};
  if (sigaction(SIGSEGV, nullptr, &now), now.sa_sigaction != on_signal) {
    ours.sa_sigaction = on_signal, ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART;
    for (int signal : SIGNALS)
      if (sigaction(signal, &ours, &now), now.sa_sigaction != on_signal)
        earlier[signal] = now;
  }
  [[maybe_unused]] static int forks = pthread_atfork(nullptr, nullptr, [] { this_thread.is_timed = false; });
  if (!this_thread.is_timed)
    this_thread.start_timer();
  kernel_thread = pthread_self(), ticks = 0, is_unwinding = false;
}

} // namespace aiefold::sandbox

void aiefold::fault(const char *format, ...) noexcept {
  using namespace sandbox;
  va_list values;
  va_start(values, format);
  std::vsnprintf(running->stop.text, sizeof running->stop.text, format, values);
  va_end(values);
  is_unwinding = true;
  _Unwind_Backtrace(note_frame, nullptr);
  suspend(FAULT);
  __builtin_unreachable();
}
