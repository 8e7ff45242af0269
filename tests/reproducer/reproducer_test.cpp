#include <gmock/gmock.h>

#include "compile/miscompiles.h"
#include "graph/kernel/resize.h"
#include "helpers/backends.h"
#include "helpers/mutations.h"
#include "helpers/random_kernels.h"
#include "helpers/running.h"
#include "reproducer/program.h"
#include "reproducer/shrink.h"
#include "support/log.h"

namespace veritune::testing {
namespace {

using ::testing::HasSubstr;

/// With too few filters for a copy of its input to pay.
Kernel padded_conv() {
  Net net;
  return kernels_in(net.finish({net.relu6(net.conv(net.input({1, 40, 28, 28}), 24, 3))}))[0];
}

int64_t terms_of(const Kernel& kernel) {
  int64_t terms = 0;
  for (const Node& node : kernel.graph.nodes()) {
    terms += node.reduces() ? element_count(reduced_extents(node)) : Extent(0);
  }
  return terms;
}

TEST(Shrink, KeepsOnlyWhatTheFaultNeeds) {
  const Kernel kernel = padded_conv();
  const TestCase failing{
      kernel, {Shape(4, 16), {{.lanes = 4, .vectors = 2, .rows = 4, .unroll = 3}}, 256, 8}};
  const auto fails = [](const TestCase& test_case) {
    return test_case.schedule.stages[0].lanes == 4 && terms_of(test_case.kernel) >= 5;
  };
  const Shrunk shrunk = shrink(failing, fails, [] { return true; });
  EXPECT_TRUE(shrunk.is_minimal);
  EXPECT_EQ(element_count(shrunk.test_case.kernel.shape()), 3);
  EXPECT_EQ(terms_of(shrunk.test_case.kernel), 5);
  EXPECT_EQ(shrunk.test_case.kernel.graph.size(), 3) << "the bias and the clamp are gone";
  EXPECT_THAT(to_string(shrunk.test_case.schedule),
              ::testing::ContainsRegex("^block [0-9x]+; tile 1x1x4 unroll 1$"));

  const Shrunk hurried = shrink(failing, fails, [] { return false; });
  EXPECT_FALSE(hurried.is_minimal);
  EXPECT_EQ(hurried.attempts, 0);
}

TEST(Shrink, ARowShrinksInEveryStageThatWalksIt) {
  Net net;
  const Kernel softmax = last_kernel(net.finish({net.op("Softmax", {net.input({6, 100})})}));
  const auto fails = [](const TestCase& test_case) {
    return test_case.schedule.stages.size() == 4 && test_case.kernel.shape().back() >= 3;
  };
  EXPECT_EQ(shrink({softmax, {{6, 100}, std::vector<StageSchedule>(4)}}, fails, [] { return true; })
                .test_case.kernel.shape(),
            (Shape{1, 3}));
}

TEST(Resize, KeepsThePadding) {
  const Kernel kernel = padded_conv();
  Shape shape = kernel.shape();
  std::ranges::replace(shape, 28, 5);
  const Kernel smaller = resized(kernel, kernel.result(), shape, {}).value_or(kernel);
  EXPECT_EQ(smaller.graph[smaller.graph.inputs()[0]].shape(), (Shape{1, 40, 5, 5}));
}

TEST(Reproducer, AFaultThatTheCpuSharesIsOurs) {
  Sandbox sandbox;
  const Environment environment{{"XDG_CACHE_HOME", sandbox.folder.path()}};
  sandbox.options.target = "opencl";
  sandbox.options.device = "pocl";
  sandbox.options.after_lowering = [](const Kernel& kernel, const Schedule& schedule,
                                      loop::Function& function) {
    if (schedule.stages[0].lanes > 1) mutate(mutation_named("no store"), 0, function, kernel);
  };
  std::string warnings;
  const WarningScope scope([&](const std::string& message) { warnings += message; });
  Net net;
  const Graph model = net.finish({net.op("MatMul", {net.input({16, 16}), net.weight({16, 32})})});
  const Compiled compiled = compile(model, sandbox.options);
  EXPECT_LT(distance_from_reference(model, compiled), 1e-6);
  ASSERT_EQ(compiled.reproducers.size(), 2);
  EXPECT_THAT(warnings, HasSubstr("a bug in Veritune"));
  for (const std::filesystem::path& folder : compiled.reproducers) {
    EXPECT_THAT(as_text(read_file(folder / "README.md").bytes()),
                HasSubstr("The bug is Veritune's"));
  }
}

/// The program makes its inputs by code of its own, which must agree with ours on every recipe.
TEST_P(OnEveryAccelerator, AReproducerPassesOnEveryProbeOfARightKernel) {
  const std::filesystem::path folder = selected.sandbox.folder.path();
  const Api api = machine.accelerator.value_or(Accelerator()).api;
  const Environment environment{{"FOLDER", folder},
                                {"C_INCLUDE_PATH", CUDA_HEADERS},
                                {"LIBRARY_PATH", EMULATED_CUDA},
                                {"LIBRARIES", std::string(kit_for(api).libraries)},
                                {"DEVICE", GetParam().device}};
  Accelerator device = context.machine().accelerator.value_or(Accelerator());
  device.name = "\"); #error ?\?/ \\\n";
  Net net;
  Kernel slice = kernels_in(net.finish({net.conv(net.input({1, 3, 20, 20}), 13, 3)}))[0];
  slice.enclosing.back() += 3;
  Net other;
  Net typed;
  const auto input = [&](DType dtype) {
    return typed.builder.input(std::string(name_of(dtype)), {dtype, {40}});
  };
  const Value sum = cast(input(DType::int8), DType::int64) + input(DType::int64);
  const Value chosen =
      where(input(DType::boolean), cast(sum, DType::float16), input(DType::float16));
  for (const Kernel& kernel :
       {slice, last_kernel(other.finish({other.op("Softmax", {other.input({3, 20})})})),
        last_kernel(typed.finish({chosen}))}) {
    const Candidate candidate{context.probes(kernel),
                              context.build(kernel, context.best_guess(kernel))};
    std::set<std::string> kinds;
    for (int64_t probe = 0; probe < std::ssize(candidate.probes->contents.probes); ++probe) {
      const std::string& kind = candidate.probes->contents.probes[probe]->name;
      if (!kinds.insert(kind).second) continue;
      replace_file(folder / "reproducer.c",
                   as_bytes(print_program(candidate, {.probe = probe}, device)));
      EXPECT_EQ(
          std::system("cd \"$FOLDER\" && cc -std=c99 -Wall -Wextra -Wno-missing-field-initializers "
                      "-pedantic -Werror reproducer.c $LIBRARIES && ./a.out \"$DEVICE\""),
          0)
          << kind;
    }
    EXPECT_GE(kinds.size(), 3);
  }
}

}  // namespace
}  // namespace veritune::testing
