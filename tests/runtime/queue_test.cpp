#include <gtest/gtest.h>

#include "helpers/backends.h"
#include "helpers/models.h"
#include "runtime/drivers.h"

namespace veritune::testing {
namespace {

TEST_P(OnEveryAccelerator, AQueueMovesLargeAndOddRangesAndTimesALaunch) {
  const auto queue = open_queue(machine.accelerator.value_or(Accelerator()), gpu::Profiling::on);
  std::vector<std::byte> sent((size_t{17} << 20) + 3);
  for (size_t i = 0; i < sent.size(); ++i) sent[i] = static_cast<std::byte>(i % 251);
  const gpu::Buffer from = queue->allocate(sent.size() + 5);
  queue->write({from.get(), 5}, sent);
  std::vector<std::byte> received(sent.size() - 2);
  queue->read({from.get(), 7}, received);
  EXPECT_TRUE(std::ranges::equal(received, std::span(sent).subspan(2)));

  Net net;
  const Code code =
      context.build(last_kernel(net.finish({net.input({65536}) * 3})), {{32}, {{}}, 32});
  const gpu::Buffer to = queue->allocate(size_t{4} * 65536);
  const gpu::Recording dispatch = queue->record(
      {{queue->build(*code), code->tasks, code->items, {{from.get(), 0}, {to.get(), 0}}}});
  for (int replay = 0; replay < 2; ++replay) {
    dispatch();
    EXPECT_GT(queue->finish(), 0);
  }
}

}  // namespace
}  // namespace veritune::testing
