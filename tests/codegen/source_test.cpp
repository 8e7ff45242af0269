#include "codegen/source.h"

#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>
#include <set>

#include "codegen/dialect.h"
#include "helpers/backends.h"
#include "helpers/machines.h"
#include "helpers/models.h"
#include "helpers/running.h"
#include "lower/lower.h"
#include "reference/reference.h"

namespace veritune::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST_P(OnEveryBackend, SpecialValuesGiveWhatTheReferenceDoes) {
  const std::vector<float> specials{NAN, INFINITY, -INFINITY, 0, -3, 3e38, 88.5, 7};
  std::vector<float> left, right;
  for (const float a : specials) {
    for (const float b : specials) {
      left.push_back(a);
      right.push_back(b);
    }
  }
  std::vector<std::function<Value(Value, Value)>> cases{
      [](Value a, Value b) { return max(a, b) - min(b, a); },
      [](Value a, Value b) { return max(scalar(a, -1), a) + min(b, -0.1); },
      [](Value a, Value b) { return max(a, NAN) + b; },
      // What a driver is tempted to simplify.
      [](Value a, Value b) { return a * 0 + b; }, [](Value a, Value b) { return a * -0.0 + b; },
      [](Value a, Value b) { return scalar(a, 0) / a + b; },
      [](Value a, Value b) { return a / 0 + b; },
      // NOLINTNEXTLINE(misc-redundant-expression)
      [](Value a, Value b) { return (a - a) + (b / b); },
      [](Value a, Value b) { return (a + b) - b; },
      [](Value a, Value b) { return exp(a) / sqrt(-b); }};
  const float least = accuracy_of(machine).keeps_subnormals ? FLT_TRUE_MIN : FLT_MIN;
  cases.emplace_back(
      [=](Value a, Value b) { return min(apply(ScalarOp::abs, a), INFINITY) * (b + least); });
  const std::vector arguments{Tensor::of<float>({64}, left), Tensor::of<float>({64}, right)};
  for (const auto& expression : cases) {
    Net net;
    const Value a = net.input({64});
    const Kernel kernel{net.finish({expression(a, net.input({64}))}), {false, false}, {64}};
    const std::vector<float> expected =
        values(evaluate(kernel.graph, arguments, reference::Mode::typed)[0]);
    for (const int lanes : {1, 4}) {
      const Code code = context.build(kernel, {{64}, {{.lanes = lanes}}, 16});
      EXPECT_THAT(values(launch(kernel, *code, arguments, context.machine())),
                  ::testing::Pointwise(::testing::NanSensitiveFloatEq(), expected))
          << code->source;
    }
  }
}

TEST_P(OnEveryBackend, IndicesWidenWhereTheyCouldOverflow) {
  for (const int64_t stride : {1 << 20, 1 << 28}) {
    Net net;
    const Kernel kernel{
        net.finish({view(net.input({2, 2}), {8}, {Affine::variable(0) * stride, 0}, -1)}),
        {false},
        {8}};
    const Code code = context.build(kernel, {{8}, {{}}, 8});
    if (machine.accelerator) {
      EXPECT_EQ(::testing::Value(code->source,
                                 ::testing::ContainsRegex("const (long|long long|int64_t) task")),
                stride == 1 << 28);
    }
    EXPECT_THAT(
        values(launch(kernel, *code, {Tensor::of<float>({2, 2}, {5, 6, 7, 8})}, context.machine())),
        ::testing::ElementsAre(5, -1, -1, -1, -1, -1, -1, -1));
  }
}

TEST(OpenclSource, HasVectorLoadsAndStagesOnlyIfAsked) {
  Net net;
  const Kernel kernel =
      last_kernel(net.finish({net.op("MatMul", {net.input({64, 64}), net.input({64, 64})})}));
  const auto source = [&](int local_terms) {
    return codegen::print_opencl(
        lower(kernel, {{32, 32}, {{.lanes = 4, .rows = 4, .unroll = 4}}, 64, local_terms})
            .function);
  };
  EXPECT_THAT(source(0), AllOf(HasSubstr("vload4"), HasSubstr("reqd_work_group_size(64,"),
                               Not(HasSubstr("__local"))));
  EXPECT_THAT(source(16),
              AllOf(HasSubstr("__local float"), HasSubstr("barrier"), Not(HasSubstr("if ("))));
}

TEST(CudaSource, MovesVectorsOnlyWhereTheyAreAligned) {
  const auto source = [](int64_t columns) {
    Net net;
    const Kernel kernel = last_kernel(net.finish({net.input({8, columns}) + net.input({8, 1})}));
    return codegen::print_cuda(lower(kernel, {{1, columns}, {{.lanes = 4}}, 8}).function);
  };
  EXPECT_THAT(source(32), AllOf(HasSubstr("(const float4*)&a0"), HasSubstr("put(&result")));
  EXPECT_THAT(source(30),
              AllOf(HasSubstr("(const float2*)&a0"), Not(HasSubstr("(const float4*)"))));
  EXPECT_THAT(source(31), AllOf(Not(HasSubstr("*)&a0")), Not(HasSubstr("put(&result"))));
}

/// Calls `visit` with the opcode and the operands of each instruction.
template <class Visit>
void for_each_instruction(std::span<const uint32_t> spirv, const Visit& visit) {
  for (size_t at = 5; at < spirv.size(); at += spirv[at] >> 16) {
    visit(spirv[at] & 0xffff, spirv.subspan(at + 1, (spirv[at] >> 16) - 1));
  }
}

// lavapipe takes few of the liberties that Vulkan allows, so running the code would not show these.
TEST(Spirv, LeavesADriverNoLiberties) {
  Net net;
  const Value whole = net.builder.input("whole", {DType::int32, {8, 16}});
  const Value y = net.op("Softmax", {net.input({8, 16}) *
                                     cast(apply(ScalarOp::rem, whole, whole + 3), DType::float32)});
  const Kernel kernel{net.finish({y}), {false, false}, y.shape()};
  const Schedule schedule{
      {4, 16}, std::vector(stages_of(kernel).size(), StageSchedule{.lanes = 2}), 8};
  std::set<uint32_t> capabilities, modes, arithmetic, uncontracted;
  for_each_instruction(codegen::build_spirv(codegen::print_glsl(lower(kernel, schedule).function)),
                       [&](uint32_t opcode, std::span<const uint32_t> operands) {
                         if (opcode == 17) capabilities.insert(operands[0]);
                         if (opcode == 16) modes.insert(operands[1]);
                         if (opcode == 71 && operands[1] == 42) uncontracted.insert(operands[0]);
                         // OpFAdd, OpFSub, OpFMul and OpFDiv.
                         if (std::set<uint32_t>{129, 131, 133, 136}.contains(opcode)) {
                           arithmetic.insert(operands[1]);
                         }
                         EXPECT_TRUE(opcode != 138 && opcode != 139) << "a signed remainder";
                       });
  EXPECT_GT(arithmetic.size(), 8);
  EXPECT_THAT(arithmetic, ::testing::IsSubsetOf(uncontracted));
  // SignedZeroInfNanPreserve and RoundingModeRTE, and no optional type.
  EXPECT_THAT(modes, ::testing::IsSupersetOf({4461, 4462}));
  EXPECT_THAT(capabilities, ::testing::ElementsAre(1, 4466, 4467));
}

TEST(OpenclSource, LiteralsReadBackExactly) {
  for (const float value : {0.1F, 1e-45F, 3.4028235e38F, 16777216.0F, -6.0F, 1e20F}) {
    const std::string text = codegen::c_real(Scalar::of(value));
    EXPECT_EQ(std::strtof(text.c_str(), nullptr), value);
    EXPECT_THAT(text, ::testing::ContainsRegex("[.e].*f$"));
  }
}

}  // namespace
}  // namespace veritune::testing
