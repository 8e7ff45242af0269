#include "schedule/space/space.h"

#include <gmock/gmock.h>

#include "helpers/machines.h"
#include "helpers/random_kernels.h"
#include "lower/lower.h"

namespace veritune::testing {
namespace {

Kernel matmul(int64_t size) {
  Net net;
  return last_kernel(
      net.finish({net.op("MatMul", {net.input({size, size}), net.input({size, size})})}));
}

TEST(Space, EachFamilyHasItsOwnDefault) {
  const Kernel kernel = matmul(1024);
  const auto guess = [&](Family family) {
    return Space(kernel, small_gpu(family, 1024)).best_guess();
  };
  const auto accumulators = [](const Schedule& schedule) {
    return schedule.stages[0].rows * schedule.stages[0].vectors * schedule.stages[0].lanes;
  };
  EXPECT_GT(guess(Family::desktop).local_terms, 0);
  EXPECT_EQ(guess(Family::adreno).local_terms, 0);
  EXPECT_EQ(guess(Family::adreno).group % 64, 0);
  EXPECT_EQ(guess(Family::mali).local_terms, 0);
  EXPECT_THAT(guess(Family::mali).group, ::testing::AnyOf(16, 32, 64));
  EXPECT_LT(accumulators(guess(Family::mali)), accumulators(guess(Family::desktop)));
  EXPECT_EQ(guess(Family::cpu).group, 1);
  for (const Family family : {Family::cpu, Family::mali, Family::adreno, Family::desktop}) {
    EXPECT_GE(guess(family).stages[0].lanes, 4) << name_of(family);
    const loop::Function scalar =
        lower(kernel, Space(kernel, small_gpu(family, 1024)).scalar()).function;
    EXPECT_EQ(scalar.task_count * scalar.item_count, 1024 * 1024);
  }
}

TEST(Space, EveryMoveKeepsToTheDevicesLimits) {
  int with_local_memory = 0;
  for (const Family family : {Family::cpu, Family::mali, Family::adreno, Family::desktop}) {
    for (const Kernel& kernel : kernels_in(small_mobilenet())) {
      const Space space(kernel, small_gpu(family, 24, 1024));
      if (!space.admits(space.best_guess())) {
        EXPECT_GT(stages_of(kernel).size(), 1) << "only a fused kernel may not fit";
        continue;
      }
      for (const std::vector<Schedule>& moves : space.moves(space.best_guess())) {
        for (const Schedule& schedule : moves) {
          const loop::Function function = lower(kernel, schedule).function;
          ASSERT_LE(function.item_count, 24) << to_string(schedule);
          ASSERT_LE(function.scratch_size * 4, family == Family::mali ? 0 : 1024)
              << to_string(schedule);
          ASSERT_EQ(space.effective(schedule), schedule);
          with_local_memory += function.scratch_size > 0 ? 1 : 0;
        }
      }
    }
  }
  EXPECT_GT(with_local_memory, 0);
}

TEST(Space, AdmitsNothingForATensorBeyondTheLargestAllocation) {
  const Machine machine{
      .accelerator =
          Accelerator{.largest_group = 64, .largest_allocation = 1 << 20, .most_operands = 64}};
  const Space small(matmul(256), machine);
  const Space large(matmul(512), machine);
  EXPECT_TRUE(small.admits(small.scalar()));
  EXPECT_FALSE(large.admits(large.scalar()));
  EXPECT_FALSE(large.admits(large.best_guess()));
}

TEST(Scratch, IsOverwrittenOnlyInPlaceAndByItsLastReader) {
  const auto overwrites = [](const std::function<Value(Value)>& second, bool is_read_later) {
    Net net;
    const Value first = exp(net.input({8, 8}));
    const Value largest = reduce(ScalarOp::max, first, {0, 1});
    const Value next = second(first) - largest;
    const Value total = reduce(ScalarOp::add, next, {0, 1});
    const Value result = (is_read_later ? first + next : next) / total;
    const Extents shape = result.shape();
    const std::vector<Stage> stages = stages_of({net.finish({result}), {false}, shape});
    const Tiling tiling = resolve(stages, {{8, 8}, std::vector<StageSchedule>(stages.size())});
    const auto own = std::ranges::find(stages, next.id, &Stage::result) - stages.begin();
    return tiling.nests.at(own).overwrites.has_value();
  };
  EXPECT_TRUE(overwrites([](Value x) { return x; }, false));
  EXPECT_FALSE(overwrites([](Value x) { return x; }, true));
  EXPECT_FALSE(overwrites([](Value x) { return transpose(x, {1, 0}); }, false));
  EXPECT_FALSE(overwrites([](Value x) { return x + transpose(x, {1, 0}); }, false));
}

}  // namespace
}  // namespace veritune::testing
