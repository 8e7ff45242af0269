#include "device/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace veritune {
namespace {

constexpr uint64_t largest_frame = uint64_t{1} << 40;

/// How many bytes a call moved; 0 if it should be made again.
size_t progress(ssize_t result) {
  if (result < 0 && (errno == EINTR || errno == EAGAIN)) return 0;
  if (result <= 0) throw ChannelError(false);
  return result;
}

}  // namespace

void Channel::await(int descriptor, int16_t event) const {
  pollfd request{descriptor, event, 0};
  while (true) {
    const double left = seconds_ - stopwatch_.seconds();
    if (poll(&request, 1, static_cast<int>(std::clamp(left * 1e3, 0.0, 6e4))) > 0) return;
    if (left <= 0) throw ChannelError(true);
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

void Channel::send(std::span<const std::byte> frame) const {
  const uint64_t length = frame.size();
  write_bytes(std::as_bytes(std::span(&length, 1)));
  write_bytes(frame);
}

Pages Channel::receive() const {
  uint64_t length = 0;
  read_bytes(std::as_writable_bytes(std::span(&length, 1)));
  if (length > largest_frame) throw ChannelError(false);
  Pages frame(length);
  read_bytes(frame.bytes());
  return frame;
}

}  // namespace veritune
