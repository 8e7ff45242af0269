#include "support/cancellation.h"

#include <gtest/gtest.h>

#include "support/os/parallel.h"

namespace veritune {
namespace {

TEST(Cancellation, AnyFlagAroundTheWorkEndsItOnEveryThreadThatHelps) {
  std::atomic<bool> outer = false;
  std::atomic<bool> inner = false;
  const CancellationScope outer_scope(&outer);
  const CancellationScope inner_scope(&inner);
  for (std::atomic<bool>* flag : {&outer, &inner}) {
    EXPECT_NO_THROW(stop_if_cancelled());
    *flag = true;
    EXPECT_THROW(stop_if_cancelled(), Cancelled);
    EXPECT_THROW(Background(stop_if_cancelled).wait(), Cancelled);
    {
      const CancellationScope to_its_end(nullptr);
      EXPECT_NO_THROW(stop_if_cancelled());
    }
    *flag = false;
  }
}

}  // namespace
}  // namespace veritune
