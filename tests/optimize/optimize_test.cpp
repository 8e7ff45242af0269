#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compile/compile.h"
#include "graph/indexing.h"
#include "graph/text/text.h"
#include "helpers/models.h"
#include "helpers/running.h"
#include "optimize/passes/passes.h"
#include "reference/reference.h"

namespace veritune::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// Optimises, requiring every pass to keep the numbers, and describes each region's first kernel.
std::vector<std::string> kernels_after_optimizing(const Graph& model) {
  Random random(1);
  const std::vector<Tensor> inputs = normal_inputs(random, model);
  const std::vector<Tensor> expected = evaluate(model, inputs, reference::Mode::wide);
  CompileOptions options;
  options.after_pass = [&](std::string_view pass, const Graph& graph) {
    const std::vector<Tensor> actual = evaluate(graph, inputs, reference::Mode::wide);
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_LT(relative_distance(actual[i], expected[i]), 1e-6)
          << pass << "\n"
          << print_graph(graph, Weights::elided);
    }
  };
  std::vector<std::string> kernels;
  for (const Region& region : cut_regions(optimize(model, options))) {
    kernels.push_back(describe(region.alternatives[0][0].kernel));
  }
  return kernels;
}

int64_t count(const Kernel& kernel, ScalarOp function) {
  return std::ranges::count_if(kernel.graph.nodes(),
                               [&](const Node& node) { return node.applies(function); });
}

TEST(Optimize, MobileNetBecomesChannelsLastKernelsWithNoCopies) {
  EXPECT_THAT(kernels_after_optimizing(small_mobilenet()),
              ElementsAre("conv 3x3 k=27 -> 1x19x19x24",
                          "depthwise 3x3 + conv 1x1 k=24 -> 1x19x19x24", "sum of 361 -> 1x1x1x24",
                          "matmul k=24 -> 1x10", "max of 10 + exp + sum of 10 -> 1x10"));
}

TEST(Optimize, DepthwiseThenPointwiseCanBeFusedOrSplit) {
  const Region region = cut_regions(optimize(small_mobilenet(), {}))[1];
  ASSERT_EQ(region.alternatives.size(), 2);
  EXPECT_EQ(region.alternatives[0].size(), 1);
  EXPECT_EQ(region.alternatives[1].size(), 2);
  EXPECT_EQ(region.alternatives[0].back().result, region.alternatives[1].back().result);
}

TEST(Optimize, AScaleJoinsTheWeightsOnlyForADiagnosis) {
  for (const double scale : {0.3, -0.3, 1.3}) {
    Net net;
    const Graph model =
        net.finish({net.op("MatMul", {net.input({2, 3}), net.weight({3, 4})}) * scale + 2});
    EXPECT_EQ(kernels_after_optimizing(model).size(), 1);
    EXPECT_EQ(count(last_kernel(model), ScalarOp::mul), 1);
    EXPECT_EQ(count(last_kernel(fold_scales_into_weights(fold_constants(model))), ScalarOp::mul),
              0);
  }
}

TEST(Optimize, BatchNormBecomesOneScaleAndOneBias) {
  for (const int64_t groups : {1, 2, 8}) {
    Net net;
    const Value y = max(net.batch_norm(net.conv(net.input({1, 8, 5, 5}), 8, 3, 1, groups)), 0);
    const Graph model = net.finish({transpose(y, {0, 2, 3, 1})});
    EXPECT_EQ(kernels_after_optimizing(model).size(), 1) << groups;
    EXPECT_EQ(count(last_kernel(model), ScalarOp::mul), 1);
    EXPECT_EQ(count(last_kernel(model), ScalarOp::add), 1);
  }
}

TEST(Optimize, FoldingRespectsSharedWeightsAndSharedResults) {
  Net net;
  const Value x = net.input({1, 4, 5, 5});
  const Value weight = net.weight({4, 4, 1, 1});
  const Value shared = net.op("Conv", {x, weight});
  const Graph model = net.finish(
      {net.batch_norm(net.op("Conv", {x, weight})), net.batch_norm(shared), shared,
       net.conv(x, 4, 1) * net.weight({1, 1, 5, 5}), net.weight({4, 1, 1}) - net.conv(x, 4, 1)});
  EXPECT_GE(kernels_after_optimizing(model).size(), 5);
}

TEST(Optimize, AdditionsThatRoundOnPurposeAreNotMerged) {
  Net net;
  const Value product = net.op("MatMul", {net.input({2, 3}), net.weight({3, 4})});
  const Graph graph = optimize(net.finish({product * 3 + 0x1.8p23 + -0x1.8p23}), {});
  const std::vector inputs = normal_inputs(net.random, graph);
  for (const float y : values(evaluate(graph, inputs, reference::Mode::typed)[0])) {
    EXPECT_EQ(y, std::round(y));
  }
}

TEST(Optimize, ZeroPaddingJoinsAConvolutionButNotAMaxPool) {
  const auto padded = [](Net& net) {
    return net.op("Pad", {net.input({1, 6, 5, 5}), net.builder.constant(Tensor::of<int64_t>(
                                                       {8}, {0, 0, 1, 0, 0, 0, 2, 1}))});
  };
  Net first;
  EXPECT_EQ(kernels_after_optimizing(
                first.finish({transpose(first.conv(padded(first), 4, 3), {0, 2, 3, 1})}))
                .size(),
            1);
  Net second;
  EXPECT_THAT(kernels_after_optimizing(second.finish(
                  {second.op("MaxPool", {padded(second)}, {{"kernel_shape", Shape{2, 2}}})})),
              ElementsAre("copy -> 1x6x8x6", "max pool 2x2 -> 1x6x7x5"));
}

TEST(Optimize, KeysAreTransposedOnceForManyQueries) {
  const auto scores = [](int64_t queries) {
    Net net;
    const Value keys = transpose(net.input({2, 24, 16}), {0, 2, 1});
    return kernels_after_optimizing(
        net.finish({net.op("MatMul", {net.input({2, queries, 16}), keys})}));
  };
  EXPECT_THAT(scores(20), ElementsAre("copy -> 2x16x24", "matmul k=16 -> 2x20x24"));
  EXPECT_THAT(scores(1), ElementsAre("matmul k=16 -> 2x1x24"));
}

TEST(Optimize, AGateAndAResidualJoinTheProductAcrossAReshape) {
  Net net;
  const Value y = reshape(net.op("MatMul", {net.input({6, 8}), net.weight({8, 16})}), {2, 3, 16});
  const Value gated = y * tanh(y);
  EXPECT_THAT(kernels_after_optimizing(net.finish({gated + net.input({2, 3, 16})})),
              ElementsAre("matmul k=8 + tanh -> 6x16"));
}

TEST(Optimize, RowsThatWouldCollideInTheCacheGetAMargin) {
  for (const int64_t width : {512, 528}) {
    Net net;
    const Value wide = max(net.op("MatMul", {net.input({16, 8}), net.weight({8, width})}), 0);
    const Value narrow = net.op("MatMul", {wide, net.weight({width, 8}, 0.1)});
    const Graph model = net.finish({net.op("MatMul", {narrow, net.weight({8, width})}) + wide});
    EXPECT_EQ(kernels_after_optimizing(model).size(), width == 512 ? 4 : 3);
    EXPECT_THAT(cut_regions(optimize(model, {}))[0].alternatives[0][0].kernel.enclosing,
                ElementsAre(16, 528));
    EXPECT_LT(distance_from_reference(model, compile(model, Sandbox().options)), 1e-5);
  }
}

TEST(Optimize, ManyDistantChannelsAreBroughtTogether) {
  const auto first_kernel = [](int64_t channels, int64_t filters) {
    Net net;
    return kernels_after_optimizing(
        net.finish({net.conv(net.input({1, channels, 24, 24}), filters, 3)}))[0];
  };
  EXPECT_EQ(first_kernel(32, 32), "copy -> 1x24x24x32");
  EXPECT_THAT(first_kernel(3, 32), Not(HasSubstr("copy")));
  EXPECT_THAT(first_kernel(32, 8), Not(HasSubstr("copy")));
}

TEST(Optimize, ProductsShareTheCopyOfTheirFactor) {
  Net net;
  const Value x = net.input({1, 32, 24, 24});
  const Value first = net.conv(x, 40, 3);
  EXPECT_THAT(kernels_after_optimizing(net.finish({first, net.conv(x, 48, 3)})),
              ::testing::Contains("copy -> 1x24x24x32").Times(1));
}

TEST(Optimize, AComputedFactorsRowsLieAnOddNumberOfLinesApart) {
  const auto first_kernel = [](int64_t rows, int64_t columns) {
    Net net;
    const Value y = net.op("MatMul", {net.input({rows, 8}), net.input({8, columns})});
    return kernels_after_optimizing(net.finish({y}))[0];
  };
  EXPECT_EQ(first_kernel(384, 64), "copy -> 8x80");
  EXPECT_EQ(first_kernel(384, 100), "copy -> 8x112");
  EXPECT_THAT(first_kernel(384, 80), Not(HasSubstr("copy")));
  EXPECT_THAT(first_kernel(384, 32), Not(HasSubstr("copy")));
  EXPECT_THAT(first_kernel(383, 64), Not(HasSubstr("copy")));
}

TEST(Optimize, ProductsShareTheSpreadCopyOfTheirSecondFactor) {
  Net net;
  const Value factor = net.input({8, 64});
  const Value y = net.op("MatMul", {net.input({384, 8}), factor});
  const Value z = net.op("MatMul", {net.input({384, 8}), factor});
  EXPECT_THAT(kernels_after_optimizing(net.finish({y, z})),
              ::testing::Contains("copy -> 8x80").Times(1));
}

TEST(Optimize, NoMarginTakesATensorPastTheLimit) {
  constexpr int64_t side = 1 << 15;
  const auto largest = [](const Graph& model) {
    int64_t elements = 0;
    const Graph optimized = optimize(model, {});
    for (const Node& node : optimized.nodes()) {
      elements = std::max(elements, element_count(node.shape()).typical());
    }
    return elements;
  };
  Net spread;
  EXPECT_EQ(largest(spread.finish(
                {spread.op("MatMul", {spread.input({384, side}), spread.input({side, side})})})),
            max_elements);
  Net chain;
  const Value wide = max(chain.op("MatMul", {chain.input({side, 8}), chain.weight({8, side})}), 0);
  EXPECT_EQ(largest(chain.finish({chain.op("MatMul", {wide, chain.weight({side, 8})})})),
            max_elements);
  Net window;
  EXPECT_EQ(largest(window.finish({window.op(
                "Conv", {window.input({1, 4, max_elements / 4}), window.weight({2, 4, 13})},
                {{"pads", Shape{6, 6}}})})),
            max_elements);
}

TEST(Optimize, OneCopyTurnsAndPadsTheInputOfALongWindow) {
  Net net;
  const Value y =
      net.op("Conv", {net.input({1, 32, 600}), net.weight({24, 32, 13})}, {{"pads", Shape{6, 4}}});
  EXPECT_THAT(kernels_after_optimizing(net.finish({y})),
              ElementsAre("copy -> 1x610x32", "conv 13 k=416 -> 1x598x24", "copy -> 1x24x598"));
}

TEST(Optimize, AReshapedResultIsWrittenStraightIntoAConcatWithNoGaps) {
  for (const int64_t batch : {1, 2}) {
    Net net;
    const Value y = net.op("MatMul", {net.input({batch, 2, 3, 8}), net.weight({8, 4})});
    const Graph model =
        net.finish({concat({-net.input({batch, 1, 4}), reshape(y, {batch, 6, 4})}, 1)});
    EXPECT_EQ(kernels_after_optimizing(model).size(), 1 + batch);
    EXPECT_LT(distance_from_reference(model, compile(model, Sandbox().options)), 1e-6);
  }
}

TEST(Optimize, RandomChainsOfMovesKeepEveryElementInItsPlace) {
  const std::vector<Shape> shapes{{4, 6, 6}, {24, 6}, {2, 12, 6}, {4, 2, 3, 6}, {8, 1, 18}, {144}};
  for (uint64_t seed = 0; seed < 400; ++seed) {
    Net net;
    Random random(seed);
    Value x = net.input({2, 144});
    x = pick(x, 0, static_cast<int64_t>(seed % 2));
    for (int move = 0; move < 3; ++move) {
      x = reshape(x, shapes[random() % shapes.size()]);
      std::vector<size_t> order(x.rank());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, random);
      x = transpose(x, order);
      if (random() % 4 == 0) x = slice(x, 0, x.shape()[0] - random() % 2, x.shape()[0], -1, 7);
    }
    const Graph model = net.finish({x});
    const std::vector inputs = normal_inputs(random, model);
    EXPECT_EQ(values(evaluate(optimize(model, {}), inputs, reference::Mode::typed)[0]),
              values(evaluate(model, inputs, reference::Mode::typed)[0]))
        << seed;
  }
}

TEST(Optimize, AProductThatIsBroadcastKeepsItsOneRow) {
  Net net;
  const Value row = net.op("Gemm", {reshape(net.input({1, 1, 2}), {1, 2}), net.weight({2, 3})});
  EXPECT_EQ(
      kernels_after_optimizing(net.finish({reshape(row + net.input({6, 3}), {2, 3, 3})})).size(),
      2);
}

TEST(Optimize, ASumOfAScalarIsNoNormalization) {
  Net net;
  const Value product = net.op("MatMul", {net.input({4, 2}), net.weight({2, 3})});
  const Value sums = reduce({ScalarOp::add, {3}, {}}, net.input({}), {4, 3});
  EXPECT_EQ(kernels_after_optimizing(net.finish({sums + product})).size(), 2);
}

TEST(Optimize, BranchesWriteStraightIntoTheirConcat) {
  Net net;
  const Value x = net.input({1, 4, 5, 5});
  const Value joined =
      concat({net.conv(x, 3, 1), concat({net.conv(x, 5, 3), net.conv(x, 2, 1)}, 1)}, 1);
  const Graph model = net.finish({transpose(joined, {0, 2, 3, 1})});
  EXPECT_EQ(kernels_after_optimizing(model).size(), 3);
  EXPECT_THAT(last_kernel(model).enclosing, ElementsAre(1, 5, 5, 10));
}

}  // namespace
}  // namespace veritune::testing
