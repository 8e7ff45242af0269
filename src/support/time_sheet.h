#pragma once

#include <mutex>

#include "support/clock.h"

namespace veritune {

/// Adds up the time during which at least one thread is at some work.
class TimeSheet {
 public:
  /// The work lasts as long as this object.
  class Entry {
   public:
    explicit Entry(TimeSheet& sheet) : sheet_(sheet) {
      const std::scoped_lock lock(sheet_.mutex_);
      if (sheet_.workers_++ == 0) sheet_.since_ = {};
    }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() {
      const std::scoped_lock lock(sheet_.mutex_);
      if (--sheet_.workers_ == 0) sheet_.seconds_ += sheet_.since_.seconds();
    }

   private:
    TimeSheet& sheet_;
  };

  void add(double seconds) {
    const std::scoped_lock lock(mutex_);
    seconds_ += seconds;
  }

  double seconds() {
    const std::scoped_lock lock(mutex_);
    return seconds_;
  }

 private:
  std::mutex mutex_;
  int workers_ = 0;
  Stopwatch since_;
  double seconds_ = 0;
};

}  // namespace veritune
