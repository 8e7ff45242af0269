#pragma once

#include <atomic>
#include <chrono>

#include "support/on_exit.h"

namespace veritune {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Adds up the time that threads spend on some work.
class TimeAccumulator {
 public:
  /// The work lasts as long as the result.
  [[nodiscard]] OnExit time() {
    return OnExit([this, since = Stopwatch()] { add(since.seconds()); });
  }
  void add(double seconds) { seconds_ += seconds; }
  double seconds() const { return seconds_; }

 private:
  std::atomic<double> seconds_ = 0;
};

}  // namespace veritune
