#pragma once

#include <limits>
#include <span>

#include "support/error.h"
#include "support/os/pages.h"

namespace veritune {

class ChannelError : public DeviceError {
 public:
  enum class Cause : uint8_t { closed, timed_out, damaged };

  explicit ChannelError(Cause cause);
  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

struct Frame {
  Pages content;
  bool has_sequel = false;  ///< the next frame belongs to the same request
};

/// Checksummed frames on a pair of descriptors; docs/formats.md has their layout.
class Channel {
 public:
  /// It times out after that many seconds in which no byte has moved.
  Channel(int input, int output, double seconds = std::numeric_limits<double>::infinity())
      : input_(input), output_(output), seconds_(seconds) {}

  /// An agent greets before its first frame, so that the host can pass over what a login prints.
  void greet() const;
  void await_greeting() const;

  void send(std::span<const std::byte> content, bool has_sequel = false) const;
  Frame receive() const;

 private:
  void write_bytes(std::span<const std::byte> bytes) const;
  void read_bytes(std::span<std::byte> bytes) const;
  void await(int descriptor, int16_t event) const;

  int input_;
  int output_;
  double seconds_;
};

}  // namespace veritune
