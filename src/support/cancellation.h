// Lets a signal handler, or another thread, end long work in good order.
#pragma once

#include <atomic>
#include <exception>

namespace veritune {

/// It is no Error, so nothing takes it for a verdict on the code that was running.
class Cancelled : public std::exception {
 public:
  const char* what() const noexcept override { return "the work was cancelled"; }
};

/// While it lives, this thread's work ends soon after the flag is set, and so does what the
/// compiler does for it on other threads. With no flag, nothing ends it.
class CancellationScope {
 public:
  explicit CancellationScope(const std::atomic<bool>* flag);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

  static const std::atomic<bool>* current();

 private:
  const std::atomic<bool>* outer_;
};

/// Throws Cancelled if this thread's flag is set.
void stop_if_cancelled();

}  // namespace veritune
