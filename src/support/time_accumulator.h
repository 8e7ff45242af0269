#pragma once

#include <atomic>

#include "support/clock.h"

namespace veritune {

/// Adds up the time that threads spend on some work.
class TimeAccumulator {
 public:
  /// The work lasts as long as this object.
  class Entry {
   public:
    explicit Entry(TimeAccumulator& total) : total_(total) {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { total_.add(since_.seconds()); }

   private:
    TimeAccumulator& total_;
    Stopwatch since_;
  };

  void add(double seconds) { seconds_ += seconds; }
  double seconds() const { return seconds_; }

 private:
  std::atomic<double> seconds_ = 0;
};

}  // namespace veritune
