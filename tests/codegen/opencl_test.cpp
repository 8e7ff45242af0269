#include "codegen/opencl.h"

#include <gmock/gmock.h>

#include <cmath>

#include "codegen/c_like.h"
#include "helpers/environment.h"
#include "helpers/models.h"
#include "helpers/running.h"
#include "reference/reference.h"
#include "schedule/lower.h"

namespace veritune::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class OnPocl : public ::testing::Test {
 protected:
  Sandbox sandbox;
  Environment environment{{"XDG_CACHE_HOME", sandbox.folder.path()}};
  Workbench bench{{.target = "opencl", .db = sandbox.options.db, .device = "pocl"}};
};

TEST_F(OnPocl, SpecialValuesGiveWhatTheReferenceDoes) {
  const std::vector<float> specials{NAN, INFINITY, -INFINITY, 0, -3, 1e30, 88.5, 7};
  std::vector<float> left, right;
  for (const float a : specials) {
    for (const float b : specials) {
      left.push_back(a);
      right.push_back(b);
    }
  }
  const std::vector<std::function<Value(Value, Value)>> cases{
      [](Value a, Value b) { return max(a, b) - min(b, a); },
      [](Value a, Value b) { return max(scalar(a, -1), a) + min(b, -0.1); },
      [](Value a, Value b) { return max(a, NAN) + b; },
      [](Value a, Value b) { return exp(a) / sqrt(-b); },
      [](Value a, Value b) { return min(apply(Function::abs, a), INFINITY) * (b + 1e-45); }};
  const std::vector arguments{Tensor::of<float>({64}, left), Tensor::of<float>({64}, right)};
  for (const auto& expression : cases) {
    Net net;
    const Value a = net.input({64});
    const Kernel kernel{net.finish({expression(a, net.input({64}))}), {false, false}, {64}};
    const std::vector<float> expected =
        values(evaluate(kernel.graph, arguments, reference::Mode::typed)[0]);
    for (const int lanes : {1, 4}) {
      const Code code = bench.build(kernel, {{64}, {{.lanes = lanes}}, 16});
      EXPECT_THAT(values(launch(kernel, *code, arguments, bench.machine())),
                  ::testing::Pointwise(::testing::NanSensitiveFloatEq(), expected))
          << code->source;
    }
  }
}

TEST_F(OnPocl, IndicesWidenWhereTheyCouldOverflow) {
  for (const int64_t stride : {1 << 20, 1 << 28}) {
    Net net;

    const Kernel kernel{
        net.finish({view(net.input({2, 2}), {8}, {Affine::variable(0) * stride, 0}, -1)}),
        {false},
        {8}};
    const Code code = bench.build(kernel, {{8}, {{}}, 8});
    EXPECT_EQ(code->source.find("long") != std::string::npos, stride == 1 << 28);
    EXPECT_THAT(
        values(launch(kernel, *code, {Tensor::of<float>({2, 2}, {5, 6, 7, 8})}, bench.machine())),
        ::testing::ElementsAre(5, -1, -1, -1, -1, -1, -1, -1));
  }
}

TEST(OpenclSource, HasVectorLoadsAndStagesOnlyIfAsked) {
  Net net;
  const Kernel kernel =
      last_kernel(net.finish({net.op("MatMul", {net.input({64, 64}), net.input({64, 64})})}));
  const auto source = [&](int staging) {
    return codegen::print_opencl(
        lower(kernel, {{32, 32}, {{.lanes = 4, .rows = 4, .unroll = 4}}, 64, staging}).function);
  };
  EXPECT_THAT(source(0), AllOf(HasSubstr("vload4"), HasSubstr("reqd_work_group_size(64,"),
                               Not(HasSubstr("__local"))));
  EXPECT_THAT(source(16),
              AllOf(HasSubstr("__local float"), HasSubstr("barrier"), Not(HasSubstr("if ("))));
}

TEST(OpenclSource, LiteralsReadBackExactly) {
  for (const float value : {0.1F, 1e-45F, 3.4028235e38F, 16777216.0F, -6.0F, 1e20F}) {
    const std::string text = codegen::float_literal(value);
    EXPECT_EQ(std::strtof(text.c_str(), nullptr), value);
    EXPECT_THAT(text, ::testing::ContainsRegex("[.e].*f$"));
  }
}

}  // namespace
}  // namespace veritune::testing
