#include "device/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "support/cancellation.h"
#include "support/clock.h"
#include "support/hash.h"
#include "support/os/files.h"

namespace veritune {
namespace {

using Cause = ChannelError::Cause;

constexpr std::string_view greeting = "\nveritune-agent\n";
constexpr size_t longest_preamble = size_t{1} << 20;

struct FrameHeader {
  uint64_t length;
  uint64_t has_sequel;
  uint64_t content_checksum;
  uint64_t own_checksum;  ///< without it, a damaged length would be waited for

  uint64_t sum() const {
    return checksum(std::as_bytes(std::span(this, 1)).first(offsetof(FrameHeader, own_checksum)));
  }
};

/// How many bytes a call moved; 0 if it should be made again.
size_t progress(ssize_t result) {
  if (result < 0 && (errno == EINTR || errno == EAGAIN)) return 0;
  if (result <= 0) throw ChannelError(Cause::closed);
  return result;
}

}  // namespace

ChannelError::ChannelError(Cause cause)
    : DeviceError("{}", std::array{"the channel closed", "the channel timed out",
                                   "a frame is damaged"}[static_cast<size_t>(cause)]),
      cause_(cause) {}

void Channel::await(int descriptor, int16_t event) const {
  pollfd request{descriptor, event, 0};
  for (const Stopwatch waiting;;) {
    stop_if_cancelled();
    const double left = seconds_ - waiting.seconds();
    if (poll(&request, 1, static_cast<int>(std::clamp(left * 1e3, 0.0, 100.0))) > 0) return;
    if (left <= 0) throw ChannelError(Cause::timed_out);
  }
}

void Channel::write_bytes(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    await(output_, POLLOUT);
    // On a socket, a reader that has gone must not raise SIGPIPE in the program that hosts us.
    ssize_t result = ::send(output_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (result < 0 && errno == ENOTSOCK) result = write(output_, bytes.data(), bytes.size());
    bytes = bytes.subspan(progress(result));
  }
}

void Channel::read_bytes(std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    await(input_, POLLIN);
    bytes = bytes.subspan(progress(read(input_, bytes.data(), bytes.size())));
  }
}

void Channel::greet() const {
  write_bytes(as_bytes(greeting));
}

void Channel::await_greeting() const {
  for (std::string seen; !seen.ends_with(greeting);) {
    if (seen.size() == longest_preamble) throw ChannelError(Cause::damaged);
    seen.push_back(0);
    read_bytes(std::as_writable_bytes(std::span(&seen.back(), 1)));
  }
}

void Channel::send(std::span<const std::byte> content, bool has_sequel) const {
  FrameHeader header{content.size(), has_sequel ? 1U : 0U, checksum(content), 0};
  header.own_checksum = header.sum();
  write_bytes(std::as_bytes(std::span(&header, 1)));
  write_bytes(content);
}

Frame Channel::receive() const {
  FrameHeader header{};
  read_bytes(std::as_writable_bytes(std::span(&header, 1)));
  if (header.own_checksum != header.sum() || header.length >> 40 != 0) {
    throw ChannelError(Cause::damaged);
  }
  Frame frame{Pages(header.length), header.has_sequel != 0};
  read_bytes(frame.content.bytes());
  if (checksum(frame.content.bytes()) != header.content_checksum) {
    throw ChannelError(Cause::damaged);
  }
  return frame;
}

}  // namespace veritune
