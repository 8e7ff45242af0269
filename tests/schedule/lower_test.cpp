// Random kernels under random schedules: the code is right, and the check agrees that it is.
#include <gmock/gmock.h>

#include <cmath>

#include "graph/text.h"
#include "helpers/environment.h"
#include "helpers/models.h"
#include "helpers/random_kernels.h"
#include "helpers/running.h"
#include "reference/reference.h"
#include "schedule/lower.h"

namespace veritune::testing {
namespace {

void expect_right(Workbench& bench, Random& random, const Kernel& kernel,
                  const Schedule& schedule) {
  SCOPED_TRACE(to_string(schedule) + "\n" + print_graph(kernel.graph));
  const Code code = bench.build(kernel, schedule);
  const Verdict verdict = bench.check(kernel, code);
  ASSERT_TRUE(verdict.passed()) << verdict.outcome << ": " << verdict.detail;

  // The check's probes and bounds play no part in this second opinion.
  const std::vector<Tensor> arguments = normal_inputs(random, kernel.graph);
  const Tensor actual = launch(kernel, *code, arguments, bench.machine());
  const Tensor expected = evaluate(kernel.graph, arguments, reference::Mode::wide)[0];
  double scale = 1;
  for (const double value : expected.elements<double>()) {
    scale = std::max(scale, std::isinf(value) ? 0 : std::abs(value));
  }
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (actual.at(i) == expected.at(i)) continue;
    ASSERT_NEAR(actual.at(i), expected.at(i), 1e-4 * scale) << "element " << i;
  }
}

struct Shard {
  std::string target;
  std::string device;
  int number;
  int models;
  int most_items = 256;
};

void PrintTo(const Shard& shard, std::ostream* stream) {
  *stream << shard.target << "/" << shard.device << "/" << shard.number;
}

class RandomKernels : public ::testing::TestWithParam<Shard> {};

TEST_P(RandomKernels, AreRightAndPassTheCheckUnderRandomSchedules) {
  Sandbox sandbox;
  sandbox.options.target = GetParam().target;
  sandbox.options.device = GetParam().device;
  // A driver can take long over a random tile, and is not on trial.
  sandbox.options.time_limit = 60;
  const Environment environment{{"RUSTICL_ENABLE", "llvmpipe"},
                                {"XDG_CACHE_HOME", sandbox.folder.path()}};
  Workbench bench(sandbox.options);
  Machine machine = bench.machine();
  if (machine.accelerator) machine.accelerator->largest_group = GetParam().most_items;
  const int models = scaled(GetParam().models);
  int schedules = 0;
  int staged = 0;
  for (int seed = GetParam().number * models; seed < (GetParam().number + 1) * models; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Random random(seed);
    for (const Kernel& kernel : kernels_in(random_model(seed))) {
      const Space space(kernel, machine);
      for (const Schedule& schedule :
           {random_group_schedule(random, kernel, GetParam().most_items),
            seed % 3 == 0 ? space.best_guess() : random_schedule(random, kernel)}) {
        if (!space.admits(schedule)) continue;
        expect_right(bench, random, kernel, schedule);
        ++schedules;
        staged += space.effective(schedule).staging > 0 ? 1 : 0;
      }
      bench.release_probes(kernel);
    }
  }
  EXPECT_GT(staged, 0);
  fmt::print("{} models, {} scheduled kernels, {} staged\n", models, schedules, staged);
}

// rusticl allows no kernel more than 32 items.
INSTANTIATE_TEST_SUITE_P(
    Lowering, RandomKernels,
    ::testing::Values(Shard{"cpu", "local", 0, 32}, Shard{"cpu", "local", 1, 32},
                      Shard{"cpu", "local", 2, 32}, Shard{"cpu", "local", 3, 32},
                      Shard{"opencl", "pocl", 0, 12}, Shard{"opencl", "rusticl", 1, 8, 32}));

TEST(Lowering, AnEarlierStageIsRecomputedWhereBlocksOverlap) {
  Net net;
  const Value x = net.input({1, 9, 9, 8});
  const Access at = identity_access(6);
  const Reduce window{Function::add, {3, 3}, {at[0], at[1] + at[4] - 1, at[2] + at[5] - 1, at[3]}};
  const Value y = net.builder.add(window, {max(x, 0)}, x.node().type);
  const Kernel kernel{net.finish({y}), {false}, y.shape()};
  const StageSchedule tile{.lanes = 4, .rows = 2};
  const Schedule schedule{{1, 2, 5, 4}, {tile, tile}};

  const Sandbox sandbox;
  Workbench bench(sandbox.options);
  expect_right(bench, net.random, kernel, schedule);
  EXPECT_EQ(lower(kernel, schedule).function.scratch_size, 4 * 7 * 4);
}

TEST(Schedule, TextParsesBackAndNothingElseDoes) {
  Random random(1);
  const Kernel kernel = last_kernel(small_mobilenet());
  for (int round = 0; round < 50; ++round) {
    const Schedule schedule =
        round % 2 == 0 ? random_schedule(random, kernel) : random_group_schedule(random, kernel);
    EXPECT_EQ(parse_schedule(to_string(schedule)), schedule);
  }
  for (const char* text :
       {"", "block 0; tile 1x1x1 unroll 1", "block 4; tile 1x1x3 unroll 1",
        "block 4; tile 1x1x1 unroll 1 fast", "block 4 group 0; tile 1x1x1 unroll 1",
        "block 4 stage -1; tile 1x1x1 unroll 1"}) {
    EXPECT_EQ(parse_schedule(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace veritune::testing
