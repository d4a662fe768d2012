#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace aiefold {

// Calls work(0) .. work(count - 1). Each thread takes the next job when it is free, so a busy core delays little.
template <class Work> void run_jobs(size_t count, size_t threads, const Work &work) {
  std::atomic<size_t> next{0};
  std::exception_ptr failure;
  std::mutex failure_lock;
  auto drain = [&] {
    try {
      for (size_t job; (job = next++) < count;)
        work(job);
    } catch (...) {
      std::lock_guard guard(failure_lock);
      failure = std::current_exception();
    }
  };
  std::vector<std::thread> others;
  others.reserve(std::min(threads, count));
  try {
    while (others.size() + 1 < std::min(threads, count))
      others.emplace_back(drain);
  } catch (const std::system_error &) {
    // The threads that did start do all the work.
  }
  drain();
  for (auto &thread : others)
    thread.join();
  if (failure)
    std::rethrow_exception(failure);
}

} // namespace aiefold
