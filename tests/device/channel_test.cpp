#include "device/channel.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/os/files.h"

namespace veritune::testing {
namespace {

/// A channel that reads these bytes, and then finds itself closed.
struct Tape {
  explicit Tape(std::string_view content = "") {
    EXPECT_TRUE(write_all(file.number(), as_bytes(content)));
    lseek(file.number(), 0, SEEK_SET);
  }
  std::string written() const {
    std::string content(lseek(file.number(), 0, SEEK_END), 0);
    EXPECT_EQ(pread(file.number(), content.data(), content.size(), 0), std::ssize(content));
    return content;
  }

  Descriptor file{memfd_create("tape", MFD_CLOEXEC)};
  Channel channel{file.number(), file.number()};
};

std::optional<ChannelError::Cause> trouble_with(std::string_view content) {
  try {
    Tape(content).channel.receive();
    return std::nullopt;
  } catch (const ChannelError& error) {
    return error.cause();
  }
}

TEST(Channel, AnyTruncationOrChangedBitOfAFrameIsAnError) {
  const Tape tape;
  tape.channel.send(as_bytes("a request"));
  const std::string frame = tape.written();
  EXPECT_EQ(trouble_with(frame), std::nullopt);
  for (size_t bit = 0; bit < 8 * frame.size(); ++bit) {
    std::string damaged = frame;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
    EXPECT_EQ(trouble_with(damaged), ChannelError::Cause::damaged) << bit;
    EXPECT_EQ(trouble_with(frame.substr(0, bit / 8)), ChannelError::Cause::closed) << bit;
  }
}

TEST(Channel, PassesOverWhatALoginPrints) {
  const Tape agent;
  agent.channel.greet();
  agent.channel.send(as_bytes("one"), true);
  const Tape host("Welcome to\nveritune" + agent.written());
  host.channel.await_greeting();
  const Frame frame = host.channel.receive();
  EXPECT_EQ(as_text(frame.content.bytes()), "one");
  EXPECT_TRUE(frame.has_sequel);
}

}  // namespace
}  // namespace veritune::testing
