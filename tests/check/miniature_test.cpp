#include "check/kernel/miniature.h"

#include <gmock/gmock.h>

#include <numeric>

#include "check/kernel/stored_probes.h"
#include "graph/indexing.h"
#include "helpers/mutations.h"
#include "helpers/random_kernels.h"
#include "helpers/running.h"
#include "lower/lower.h"
#include "reference/reference.h"

namespace veritune::testing {
namespace {

int64_t from_to(Random& random, int64_t low, int64_t high) {
  return std::uniform_int_distribution(low, high)(random);
}

Value image(Net& net, int64_t height, int64_t width, int64_t channels) {
  return transpose(net.input({1, height, width, channels}), {0, 3, 1, 2});
}

Value attended(Net& net, int64_t queries) {
  const Value scores = net.op("MatMul", {net.input({2, queries, 9}), net.input({2, 9, 45})});
  return net.op("MatMul", {net.op("Softmax", {scores}), net.input({2, 45, 11})});
}

/// Long enough to repeat, along axes with and without padding, strides and dependences.
Graph long_model(uint64_t seed) {
  Random random(seed);
  Net net;
  const auto length = [&] { return from_to(random, 45, 170); };
  const auto window = [&] {
    const auto pair = [&](int64_t most) {
      return Shape{from_to(random, 1, most), from_to(random, 1, most)};
    };
    const Shape pads{from_to(random, 0, 2), 2, from_to(random, 0, 2), 0};
    return Attributes{{"kernel_shape", Shape{3, 3}},
                      {"strides", pair(3)},
                      {"dilations", pair(2)},
                      {"pads", pads}};
  };
  const Value result = [&] {
    const int64_t rows = length();
    const int64_t columns = length();
    switch (seed % 9) {
      case 0:
        return net.op("Conv", {image(net, rows, columns, 2), net.weight({3, 2, 3, 3})}, window());
      case 1: return net.op("MaxPool", {net.conv(image(net, rows, columns, 2), 3, 3)}, window());
      case 2: return net.conv(net.conv(image(net, rows, columns, 3), 3, 5, 2, 3), 2, 1);
      case 3: return net.conv(net.conv(image(net, 4 * rows, 8, 2), 16, 1), 16, 3);
      case 4: return attended(net, rows);
      case 5:
        return net.op("Softmax", {net.input({rows, columns})}, {{"axis", from_to(random, 0, 1)}});
      case 6: return prefix(ScalarOp::add, net.input({rows, columns}), from_to(random, 0, 1));
      case 7: return net.op("MatMul", {net.input({rows, 5}), net.weight({5, columns})});
      default: {
        const Value x = net.input({rows, columns});
        return slice(x, 0, -3, rows, 1, 7) +
               slice(x, 1, columns - 1, columns, -1) * slice(x, 0, 9, rows);
      }
    }
  }();
  return net.finish({result});
}

Tensor expanded(const Tensor& small, probe::Periods periods, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) periods[axis].extent = shape[axis];
  Tensor large({small.dtype(), shape});
  probe::expand(periods, size_of(small.dtype()), small.bytes(), large.bytes());
  return large;
}

TEST(Miniature, KnowsEveryElementOfTheFullResult) {
  int compared = 0;
  for (uint64_t seed = 0; seed < static_cast<uint64_t>(scaled(54)); ++seed) {
    Random random(seed);
    for (const Kernel& kernel : kernels_in(long_model(seed))) {
      const std::optional<Miniature> miniature = miniature_of(kernel, 0, seed % 2 == 1);
      if (!miniature) continue;
      std::vector<Tensor> small;
      std::vector<Tensor> large;
      for (const ValueId input : kernel.graph.inputs()) {
        const probe::Periods& periods = miniature->periods[small.size()];
        const Tensor data = normal(random, miniature->kernel.graph[input].shape());
        small.push_back(expanded(data, periods, data.shape()));
        large.push_back(expanded(data, periods, kernel.graph[input].shape()));
      }
      const Tensor answer = evaluate(miniature->kernel.graph, small, reference::Mode::typed)[0];
      const Tensor full = evaluate(kernel.graph, large, reference::Mode::typed)[0];
      ASSERT_LT(answer.size(), full.size());
      ASSERT_TRUE(std::ranges::equal(
          expanded(answer, miniature->periods.back(), full.shape()).bytes(), full.bytes()))
          << describe(kernel) << " of seed " << seed;
      ++compared;
    }
  }
  EXPECT_GT(compared, 100);
}

TEST(Miniature, MakesAnswersWhoseSizeIsNotTheKernels) {
  const auto answer_bytes = [](int64_t side) {
    Net net;
    const Value y = net.conv(image(net, side, side, 16), 16, 3);
    const auto set = make_probes(last_kernel(net.finish({transpose(y, {0, 2, 3, 1})})));
    EXPECT_EQ(set->contents.count, side * side * 16);
    return set->contents.probes[0]->expected.size();
  };
  for (const int64_t side : {500, 4000}) EXPECT_LT(answer_bytes(side), size_t{2} << 20);
}

TEST(Miniature, IsNotMadeForAFewRowsOfALargeTable) {
  Net net;
  const Value indices = net.builder.input("indices", {DType::int64, {600}});
  const Kernel lookup = last_kernel(net.finish({take(net.input({30'000, 768}), 0, indices)}));
  EXPECT_TRUE(make_probes(lookup)->contents.probes[0]->periods.empty());
}

Kernel long_kernel(size_t number) {
  Net net;
  const auto last = [&](Value y) { return last_kernel(net.finish({y})); };
  if (number == 0) return last(attended(net, 131));
  if (number == 1) {
    return last(max(net.op("MatMul", {net.input({101, 37}), net.weight({37, 99})}), 0));
  }
  const Value x = image(net, 93, 87, 11);
  const Value y = number == 2 ? net.relu6(net.conv(x, 13, 3, 2))
                              : net.conv(net.relu6(net.conv(x, 11, 3, 1, 11)), 9, 1);
  return last(transpose(y, {0, 2, 3, 1}));
}

class LongMutants : public ::testing::TestWithParam<size_t> {};

TEST_P(LongMutants, AreRejectedOnAMiniaturesAnswers) {
  const Kernel kernel = long_kernel(GetParam());
  const std::shared_ptr<const ProbeSet> probes = make_probes(kernel, {}, 1);
  ASSERT_FALSE(probes->contents.probes[0]->periods.empty());
  Schedule schedule{kernel.shape(),
                    std::vector(stages_of(kernel).size(), StageSchedule{4, 2, 3, 2})};
  schedule.block[kernel.shape().size() == 2 ? 0 : 1] = 10;

  const Mutation* mutation = nullptr;
  size_t site = 0;
  Sandbox sandbox;
  sandbox.options.after_lowering = [&](const Kernel&, const Schedule&, loop::Function& function) {
    if (mutation != nullptr) mutate(*mutation, site, function, kernel);
  };
  CompileContext context(sandbox.options);
  const Code original = context.build(kernel, schedule);
  ASSERT_TRUE(context.examine({probes, original}).passed());
  format::KernelT stored;
  stored.probes = probes_to_store(*probes);
  ASSERT_TRUE(context.examine({stored_probes_of(stored, *stored.probes), original}).passed());

  const loop::Function healthy = lower(kernel, schedule).function;
  Random random(GetParam());
  int wrong = 0;
  for (const Mutation& kind : mutations()) {
    const auto sites = static_cast<int64_t>(count_sites(kind, healthy, kernel));
    for (int turn = 0; turn < scaled(2) && sites > 0 && kind.name != "hang"; ++turn) {
      mutation = &kind;
      site = from_to(random, 0, sites - 1);
      const Code mutant = context.build(kernel, schedule);
      if (!changes_result(kernel, *original, *mutant)) continue;
      ++wrong;
      EXPECT_FALSE(context.examine({probes, mutant}).passed())
          << kind.name << " at site " << site << ", where full-size probes say "
          << context.examine({make_probes(kernel, {}, INFINITY), mutant}).outcome;
    }
  }
  EXPECT_GT(wrong, 15);
  fmt::print("{} mutants change the result\n", wrong);
}

INSTANTIATE_TEST_SUITE_P(Miniature, LongMutants, ::testing::Range<size_t>(0, 4));

TEST(Miniature, ShowsADisplacementByItsOwnPeriod) {
  const auto copying = [](int64_t offset) {
    Net net;
    return last_kernel(net.finish({-slice(net.input({400}), 0, offset, 300)}));
  };
  const std::shared_ptr<const ProbeSet> probes = make_probes(copying(0), {}, 1);
  const Sandbox sandbox;
  CompileContext context(sandbox.options);
  format::KernelT stored;
  stored.probes = probes_to_store(*probes);
  for (const int64_t offset : {0, 17, 19}) {
    const Kernel kernel = copying(offset);
    const Code code = context.build(kernel, context.best_guess(kernel));
    EXPECT_EQ(context.examine({probes, code}).passed(), offset == 0) << offset;
    EXPECT_EQ(context.examine({stored_probes_of(stored, *stored.probes), code}).passed(),
              offset == 0)
        << offset;
  }
}

}  // namespace
}  // namespace veritune::testing
