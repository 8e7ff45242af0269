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

/// While it lives, this thread's work throws Cancelled soon after the flag is set, or that of a
/// scope around it. So does what other threads do for it. With no flag, nothing ends the work.
class CancellationScope {
 public:
  /// What a thread heeds, for as long as its scopes live.
  struct Flags {
    const std::atomic<bool>* innermost = nullptr;
    const Flags* outer = nullptr;

    bool is_any_set() const {
      return innermost != nullptr && (*innermost || (outer != nullptr && outer->is_any_set()));
    }
  };

  explicit CancellationScope(const std::atomic<bool>* flag);
  /// For a thread that works for another.
  explicit CancellationScope(const Flags& flags);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

  static Flags current();

 private:
  Flags outer_;
};

/// Throws Cancelled if one of this thread's flags is set.
void stop_if_cancelled();

}  // namespace veritune
