#include "support/os/files.h"

#include <gmock/gmock.h>

#include <fstream>

#include "support/os/temporary_folder.h"

namespace veritune::testing {
namespace {

namespace fs = std::filesystem;

TEST(InputFile, RefusesAFileThatIsWrittenToButNotOneThatIsReplaced) {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  const auto open_holding = [&](std::string_view text) {
    replace_file(path, as_bytes(text));
    last_write_time(path, last_write_time(path) - std::chrono::seconds(5));
    return InputFile(path);
  };
  const auto says_changed = ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("changed"));

  const InputFile replaced = open_holding("first");
  require_current(replaced.version());
  const InputFile overwritten = open_holding("other");
  EXPECT_EQ(replaced.head(), "first");
  EXPECT_THAT([&] { require_current(replaced.version()); }, says_changed);

  std::fstream(path) << "OTHER";
  EXPECT_THAT([&] { overwritten.head(); }, says_changed);

  const InputFile truncated = open_holding("third");
  resize_file(path, 1);
  EXPECT_THAT([&] { read_file(truncated); }, says_changed);
}

TEST(Pages, SaysHowMuchItCouldNotAllocate) {
  EXPECT_THAT([] { const Pages pages(size_t{1} << 60); },
              ::testing::ThrowsMessage<std::bad_alloc>(
                  ::testing::StrEq("out of memory: cannot allocate 1152921504606846976 bytes")));
  EXPECT_STREQ(message_of(std::bad_alloc()), "out of memory");
}

}  // namespace
}  // namespace veritune::testing
