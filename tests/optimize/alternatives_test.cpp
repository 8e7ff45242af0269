// Every alternative of a region, compiled into a whole model.
#include <gmock/gmock.h>

#include "compile/select.h"
#include "graph/indexing.h"
#include "helpers/models.h"
#include "helpers/running.h"
#include "optimize/winograd/toom_cook.h"
#include "runtime/module.h"

namespace veritune::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

Value channels_first(Net& net, const Shape& shape) {
  return transpose(net.input(shape), {0, 3, 1, 2});
}

/// Compiles with the first alternative of every region, then the second, and so on. Returns the
/// descriptions of all the kernels that ran.
std::vector<std::string> compile_each_alternative(const Graph& model) {
  Sandbox sandbox;
  sandbox.options.strict = true;
  CompileContext context(sandbox.options);
  const std::vector<Region> regions = regions_for(optimize(model, {}), context);
  size_t most = 0;
  for (const Region& region : regions) most = std::max(most, region.alternatives.size());
  std::vector<std::string> kernels;
  for (size_t turn = 0; turn < most; ++turn) {
    for (const Region& region : regions) {
      context.records().set_choice(digest_of(region), turn % region.alternatives.size());
    }
    const Compiled compiled = compile(model, context);
    EXPECT_LT(distance_from_reference(model, compiled), 1e-5) << "alternative " << turn;
    for (const auto& kernel : compiled.artifact->model().kernels) {
      kernels.push_back(kernel->description);
    }
  }
  return kernels;
}

bool offers_winograd(const Graph& model) {
  const std::vector<Region> regions = cut_regions(optimize(model, {}));
  return std::ranges::any_of(
      regions, [](const Region& it) { return it.alternatives[0][0].rewrite != nullptr; });
}

TEST(Winograd, TheMatricesComputeEachProductOfATapAndAnElement) {
  for (const auto& [outputs, taps] : {std::pair(2, 3), {4, 3}, {2, 5}, {3, 2}, {3, 4}, {1, 1}}) {
    const auto [input, filter, output] = minimal_filter(outputs, taps);
    const int size = outputs + taps - 1;
    for (int i = 0; i < outputs * taps * size; ++i) {
      const auto [row, tap, element] = std::tuple(i / size / taps, i / size % taps, i % size);
      double sum = 0;
      for (int point = 0; point < size; ++point) {
        sum += output.at(row * size + point) * filter.at(point * taps + tap) *
               input.at(point * size + element);
      }
      EXPECT_NEAR(sum, element == row + tap ? 1 : 0, 1e-14);
    }
  }
}

TEST(Winograd, WritesItsTilesIntoAConcatOrCropsThem) {
  Net net;
  const Value x = channels_first(net, {2, 8, 6, 16});
  const Value residual = max(net.conv(x, 16, 3) + x, 0);
  const auto kernels =
      compile_each_alternative(net.finish({concat({net.conv(x, 17, 3), residual}, 1)}));
  EXPECT_THAT(kernels, Contains("winograd 6x6 + matmul k=16 + winograd 4x6 -> 1x1x2x2x4x2x4x17"));
  EXPECT_THAT(kernels, Contains("winograd 2x4 -> 1x1x2x4x2x3x2x16"));
}

TEST(Winograd, TakesOtherWindowsAndAnyPadding) {
  for (const auto& [window, pads] : {std::pair<Shape, Shape>{{5, 5}, {2, 2, 2, 2}},
                                     {{1, 3}, {0, 1, 0, 1}},
                                     {{3, 1}, {0, 0, 0, 0}},
                                     {{2, 3}, {3, 0, 0, 2}}}) {
    Net net;
    const Value y =
        net.op("Conv",
               {channels_first(net, {1, 7, 8, 16}), net.weight(concatenate({18, 16}, window), 0.1)},
               {{"pads", pads}});
    EXPECT_THAT(compile_each_alternative(net.finish({y})), Contains(HasSubstr("winograd")));
  }
}

TEST(Winograd, IsNotOfferedWhereItWouldBeWrongOrEndExactSums) {
  const auto offers = [](const Attributes& attributes, int64_t channels, double weight = 0.1) {
    Net net;
    const Value weights =
        net.builder.constant(Tensor::filled({DType::float32, {32, channels, 3, 3}}, weight));
    const Value x = channels_first(net, {1, 12, 12, 32});
    return offers_winograd(net.finish({net.op("Conv", {x, weights}, attributes)}));
  };
  EXPECT_TRUE(offers({}, 32));
  EXPECT_FALSE(offers({{"strides", Shape{1, 2}}}, 32));
  EXPECT_FALSE(offers({{"dilations", Shape{2, 1}}}, 32));
  EXPECT_FALSE(offers({{"group", int64_t{2}}}, 16));
  EXPECT_FALSE(offers({}, 32, 3));
  EXPECT_FALSE(offers({}, 32, std::numeric_limits<double>::infinity()));
}

TEST(Winograd, IsNotOfferedForWeightsThatCouldNotPassItsGuard) {
  const auto offers =
      [](const std::function<double(int64_t filter, int64_t channel, int64_t tap)>& gain) {
        Net net;
        const Tensor weights = normal(net.random, {32, 32, 3, 3});
        for (int64_t i = 0; i < weights.size(); ++i) {
          weights.elements<float>()[i] *= static_cast<float>(gain(i / 288, i / 9 % 32, i % 9));
        }
        const Value x = channels_first(net, {1, 12, 12, 32});
        return offers_winograd(net.finish({net.op("Conv", {x, net.builder.constant(weights)})}));
      };
  // Whole filters and whole channels may have any size.
  EXPECT_TRUE(offers([](int64_t filter, int64_t, int64_t) { return filter % 3 * 1e5; }));
  EXPECT_TRUE(
      offers([](int64_t, int64_t channel, int64_t) { return channel % 2 == 0 ? 1e-6 : 1; }));
  EXPECT_FALSE(offers([](int64_t, int64_t, int64_t tap) { return tap == 8 ? 0 : 1; }));
  EXPECT_FALSE(offers(
      [](int64_t filter, int64_t, int64_t tap) { return filter == 5 && tap > 4 ? 1e-9 : 1; }));
  EXPECT_FALSE(
      offers([](int64_t filter, int64_t channel, int64_t) { return filter % 2 == channel % 2; }));
  EXPECT_FALSE(offers([](int64_t, int64_t, int64_t) { return 1e35; }));
}

TEST(Winograd, RunsOnOrdinaryInputsAndGivesWayOnOthers) {
  Net net;
  const Value y = net.op("Conv", {channels_first(net, {2, 13, 14, 32}), net.weight({32, 32, 3, 3})},
                         {{"pads", Shape(4, 1)}});
  const Graph model = net.finish({transpose(y, {0, 2, 3, 1})});
  const Sandbox sandbox;
  CompileContext context(sandbox.options);
  context.records().set_choice(digest_of(regions_for(optimize(model, {}), context).at(0)), 0);
  const Module module(compile(model, context).artifact, 2);
  const auto uses_winograd = [&](const std::function<void(std::span<float>)>& change) {
    const std::vector<Tensor> inputs = normal_inputs(net.random, model);
    change(inputs[0].elements<float>());
    std::vector<StepTime> times;
    module.run_in_order(inputs, &times);
    // The last step is the direct convolution, and before its branch stands the last of Winograd's.
    EXPECT_EQ(times.back().launches + times.at(times.size() - 3).launches, 1);
    return times.back().launches == 0;
  };
  const auto scale = [](float by, size_t first = 0) {
    return [=](std::span<float> x) {
      for (float& element : x.subspan(first)) element *= by;
    };
  };
  EXPECT_TRUE(uses_winograd(scale(1)));
  EXPECT_TRUE(uses_winograd(scale(1e-6F)));
  EXPECT_TRUE(uses_winograd(scale(1e12F)));
  EXPECT_TRUE(uses_winograd([](std::span<float> x) {
    for (float& element : x) element = std::max(element, 0.0F);
  }));
  EXPECT_FALSE(uses_winograd(scale(1e30F)));
  EXPECT_FALSE(uses_winograd(scale(1e-30F)));
  EXPECT_FALSE(uses_winograd(scale(1e-3F, size_t{19} * 14 * 32)));
  for (const float outlier : {1e4F, INFINITY, NAN}) {
    EXPECT_FALSE(uses_winograd([&](std::span<float> x) { x.back() = outlier; })) << outlier;
  }
  // All of each window lies in one channel, where some filter's weights are small.
  EXPECT_FALSE(uses_winograd([](std::span<float> x) {
    for (size_t i = 0; i < x.size(); ++i) x[i] *= i % 32 == 0 ? 1 : 0;
  }));
}

TEST(Fusion, AnInvertedBlockHasFourForms) {
  Net net;
  const Value x = channels_first(net, {1, 9, 9, 8});
  const Value wide = net.relu6(net.conv(net.relu6(net.conv(x, 48, 1)), 48, 3, 1, 48));
  const auto kernels = compile_each_alternative(net.finish({net.conv(wide, 8, 1) + x}));
  EXPECT_THAT(kernels, Contains("conv 1x1 k=8 + depthwise 3x3 + conv 1x1 k=48 -> 1x9x9x8"));
  EXPECT_THAT(kernels, Contains("conv 1x1 k=8 + depthwise 3x3 -> 1x9x9x48"));
}

TEST(Fusion, AConvolutionJoinsItsPoolingOrBecomesWinograds) {
  Net net;
  const Value y = net.op("MaxPool", {max(net.conv(channels_first(net, {1, 8, 8, 16}), 16, 3), 0)},
                         {{"kernel_shape", Shape{2, 2}}, {"strides", Shape{2, 2}}});
  const auto kernels = compile_each_alternative(net.finish({y}));
  EXPECT_THAT(kernels, Contains("conv 3x3 k=144 + max pool 2x2 -> 1x4x4x16"));
  EXPECT_THAT(kernels, Contains(HasSubstr("winograd")));
}

TEST(Fusion, LayerNormJoinsTheProductBeforeOrAfterIt) {
  Net net;
  const auto normalized = [&](Value x) {
    return net.op("LayerNormalization", {x, net.weight({24}), net.weight({24})});
  };
  const Value x = net.input({2, 9, 24});
  const Value hidden = net.op("MatMul", {normalized(x), net.weight({24, 40}, 0.3)});
  const Value y = net.op("MatMul", {tanh(hidden), net.weight({40, 24}, 0.3)});
  const auto kernels = compile_each_alternative(net.finish({normalized(y + x)}));
  EXPECT_THAT(kernels, Contains("sum of 24 + sum of 24 + matmul k=24 + tanh -> 2x9x40"));
  EXPECT_THAT(kernels, Contains("matmul k=40 + sum of 24 + sum of 24 -> 2x9x24"));
}

TEST(Fusion, PyTorchsMultiheadAttentionKeepsItsBatchOutermost) {
  Net net;
  const Value x = net.input({3, 20, 32});
  const Value all = net.op("MatMul", {transpose(x, {1, 0, 2}), net.weight({32, 96}, 0.3)});
  const Value parts = transpose(reshape(all, {20, 3, 3, 32}), {2, 0, 1, 3});
  const auto heads = [&](int64_t part) {
    return reshape(transpose(reshape(pick(parts, 0, part), {20, 6, 16}), {1, 0, 2}),
                   {3, 2, 20, 16});
  };
  const Value scores = net.op("MatMul", {heads(0) * 0.25, transpose(heads(1), {0, 1, 3, 2})});
  const Value mixed = net.op("MatMul", {net.op("Softmax", {scores}), heads(2)});
  const Value rows = reshape(transpose(mixed, {2, 0, 1, 3}), {60, 32});
  const Value y = net.op("Gemm", {rows, net.weight({32, 32}, 0.3), net.weight({32})});
  const Graph model = net.finish({transpose(reshape(y, {20, 3, 32}), {1, 0, 2}) + x});
  EXPECT_EQ(cut_regions(optimize(model, {})).size(), 4);  // one scales the queries
  EXPECT_THAT(compile_each_alternative(model), Contains("matmul k=32 -> 3x20x32"));
}

TEST(Fusion, AttentionOnPartsOfOneTensorIsOneKernel) {
  Net net;
  const Value all = net.op("MatMul", {net.input({1, 20, 16}), net.weight({16, 96}, 0.3)});
  const auto heads = [&](int64_t part) {
    return transpose(reshape(slice(all, 2, 32 * part, 32), {1, 20, 2, 16}), {0, 2, 1, 3});
  };
  const Value queries = heads(0) * 0.5;
  const Value scores = net.op("MatMul", {queries, transpose(heads(1), {0, 1, 3, 2}) * 0.5});
  const Value weights = net.op("Softmax", {scores});
  const Graph model = net.finish(
      {reshape(transpose(net.op("MatMul", {weights, heads(2)}), {0, 2, 1, 3}), {1, 20, 32})});
  const std::vector<Region> regions = cut_regions(optimize(model, {}));
  ASSERT_EQ(regions.size(), 4);  // one scales the queries, and one the keys
  EXPECT_EQ(regions[3].alternatives[0].size(), 1);
  EXPECT_THAT(compile_each_alternative(model),
              Contains("matmul k=16 + max of 20 + exp + sum of 20 + matmul k=20 -> 1x20x2x16"));
}

}  // namespace
}  // namespace veritune::testing
