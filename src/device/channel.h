#pragma once

#include <limits>
#include <span>

#include "support/clock.h"
#include "support/error.h"
#include "support/pages.h"

namespace veritune {

/// The other end has closed the channel, or has let its time limit pass.
class ChannelError : public DeviceError {
 public:
  explicit ChannelError(bool timed_out)
      : DeviceError("the channel {}", timed_out ? "timed out" : "closed"), timed_out_(timed_out) {}
  bool timed_out() const { return timed_out_; }

 private:
  bool timed_out_;
};

/// Frames on a pair of descriptors: a 64-bit little-endian length, then that many bytes.
class Channel {
 public:
  /// The time limit starts now, and covers everything that this object sends and receives.
  Channel(int input, int output, double seconds = std::numeric_limits<double>::infinity())
      : input_(input), output_(output), seconds_(seconds) {}

  void send(std::span<const std::byte> frame) const;
  Pages receive() const;

 private:
  void write_bytes(std::span<const std::byte> bytes) const;
  void read_bytes(std::span<std::byte> bytes) const;
  void await(int descriptor, int16_t event) const;

  int input_;
  int output_;
  double seconds_;
  Stopwatch stopwatch_;
};

}  // namespace veritune
