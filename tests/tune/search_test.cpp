#include "tune/search.h"

#include <gmock/gmock.h>

#include "helpers/machines.h"
#include "helpers/models.h"

namespace veritune::testing {
namespace {

/// How many of 40 proposals a driver rejects that gets every vector of four lanes wrong.
int rejections(bool learns, uint64_t seed) {
  Net net;
  const Kernel kernel =
      last_kernel(net.finish({net.op("MatMul", {net.input({512, 512}), net.weight({512, 512})})}));
  const Space space(kernel, small_gpu(Family::desktop));
  RejectionHistory rejections;
  LearnedCostModel cost_model;
  Search search(space, rejections, cost_model);
  const Schedule incumbent{{32, 32}, {{.lanes = 2, .rows = 4, .unroll = 4}}, 128};
  search.move_to(incumbent);
  rejections.learn(incumbent, true);
  Random random(seed);
  int rejected = 0;
  for (int trial = 0; trial < 40; ++trial) {
    const Schedule schedule = search.propose(random).value_or(incumbent);
    const bool passes = schedule.stages[0].lanes != 4;
    rejected += passes ? 0 : 1;
    if (learns) rejections.learn(schedule, passes);
  }
  return rejected;
}

TEST(Search, RejectionsSteerItAwayFromTheirNeighbours) {
  int blind = 0;
  int taught = 0;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    blind += rejections(false, seed);
    taught += rejections(true, seed);
  }
  EXPECT_GT(blind, 80);
  EXPECT_LT(taught, blind / 2);
  fmt::print("{} rejections without a history, {} with\n", blind, taught);
}

TEST(LearnedCostModel, WhatOneKernelTeachesGuidesAnother) {
  const auto space_for = [](int64_t size) {
    Net net;
    const Value product = net.op("MatMul", {net.input({size, 96}), net.weight({96, size})});
    return Space(last_kernel(net.finish({product})), {.isa = Isa::avx512});
  };
  // On this device, tiles of three vectors are a fifth faster than the analytic model thinks.
  const auto seconds = [](const Space& space, const Schedule& schedule) {
    return space.estimate(schedule) * (schedule.stages[0].vectors == 3 ? 0.8 : 1);
  };
  const RejectionHistory rejections;
  LearnedCostModel cost_model;
  const auto count_threes = [&](const Space& space, bool teaches) {
    Search search(space, rejections, cost_model);
    const Schedule first = space.best_guess();
    search.move_to(first);
    Random random(1);
    int threes = 0;
    for (int trial = 0; trial < (teaches ? 60 : 15); ++trial) {
      const Schedule schedule = search.propose(random).value_or(first);
      threes += schedule.stages[0].vectors == 3 ? 1 : 0;
      if (teaches) search.learn(first, schedule, seconds(space, schedule) / seconds(space, first));
    }
    return threes;
  };
  const int untaught = count_threes(space_for(256), false);
  count_threes(space_for(320), true);
  EXPECT_GE(count_threes(space_for(256), false), untaught + 2);
}

TEST(RejectionHistory, ADecisionIsClearedByTheSchedulesThatPassWithIt) {
  const Schedule local{{32, 32}, {{.lanes = 4}}, 64, 8};
  const Schedule direct{{32, 32}, {{.lanes = 4}}, 64};
  RejectionHistory rejections;
  rejections.learn(local, false);
  for (int i = 0; i < 8; ++i) rejections.learn(direct, true);
  EXPECT_DOUBLE_EQ(rejections.risk(direct), 0.1);
  EXPECT_DOUBLE_EQ(rejections.risk({{16, 16}, {{.lanes = 2}}, 32, 16}), 0.5);
}

}  // namespace
}  // namespace veritune::testing
