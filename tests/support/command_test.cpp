#include "support/os/command.h"

#include <gmock/gmock.h>

#include "support/error.h"

namespace veritune {
namespace {

using ::testing::ElementsAre;

TEST(Command, SplitsAsAShellDoesAndExpandsNothing) {
  EXPECT_THAT(split_words("  a\tb  "), ElementsAre("a", "b"));
  EXPECT_THAT(split_words(R"(a' 'b "c \" \d" '\' e\ f '')"),
              ElementsAre("a b", R"(c " \d)", "\\", "e f", ""));
  EXPECT_THAT(split_words("$HOME * `x`;|>y"), ElementsAre("$HOME", "*", "`x`;|>y"));
  EXPECT_THROW(split_words("a 'b"), InputError);
}

TEST(Command, KeepsTheStatusAndTheLastLineOfAnyAmountOfOutput) {
  const CommandEnding ending =
      run_to_end({"sh", "-c", "cat; seq 200000; echo last >&2; exit 3"}, 60);
  EXPECT_EQ(ending.status, 3);
  EXPECT_FALSE(ending.timed_out);
  EXPECT_EQ(ending.last_line, "last");
}

TEST(Command, EndsOneThatPrintsForEver) {
  EXPECT_TRUE(run_to_end({"yes"}, 0.1).timed_out);
}

}  // namespace
}  // namespace veritune
