// Long sums stay accurate under every schedule, and the check rejects one that drifts.
#include <gmock/gmock.h>

#include "graph/indexing.h"
#include "helpers/backends.h"
#include "helpers/random_kernels.h"
#include "loop/emitter.h"
#include "reference/reference.h"
#include "schedule/space/space.h"

namespace veritune::testing {
namespace {

Kernel kernel_of(Net& net, Value result) {
  const Graph graph = net.finish({result});
  return {graph, std::vector<bool>(graph.inputs().size()), result.shape()};
}

/// Blocks that divide an axis and that do not, on inner and outer axes, few and many.
std::vector<Kernel> long_sums() {
  const std::vector<Value (*)(Net&)> sums{
      [](Net& net) { return reduce(ScalarOp::add, net.input({3, 20'011}), {1}); },
      [](Net& net) { return reduce(ScalarOp::add, net.input({131, 97, 5}), {0, 1}); },
      [](Net& net) { return reduce(ScalarOp::add, net.input({1'009, 9, 3}), {0, 2}); },
      [](Net& net) { return net.op("MatMul", {net.input({5, 9'001}), net.input({9'001, 9})}); },
      [](Net& net) { return net.op("MatMul", {net.input({8, 1'536}), net.input({1'536, 8})}); },
      [](Net& net) {
        return net.op("Conv", {net.input({1, 150, 4, 5}), net.input({4, 150, 3, 3})},
                      {{"pads", Shape(4, 1)}});
      },
      [](Net& net) { return prefix(ScalarOp::add, net.input({5'003, 3}), 0); }};
  std::vector<Kernel> kernels;
  for (const auto build : sums) {
    Net net;
    kernels.push_back(kernel_of(net, build(net)));
  }
  return kernels;
}

TEST_P(OnEveryBackend, LongSumsOfEqualTermsDoNotDrift) {
  Random random(7);
  int local = 0;
  for (const Kernel& kernel : long_sums()) {
    std::vector<Tensor> arguments;
    for (const auto& [name, type] : input_signature(kernel.graph)) {
      arguments.push_back(Tensor::filled(type, 0.1));
    }
    const Tensor expected = evaluate(kernel.graph, arguments, reference::Mode::wide)[0];
    const Space space(kernel, machine);
    std::vector schedules{space.best_guess(), random_schedule(random, kernel)};
    for (const bool is_doubled : {false, true}) {
      if (arguments.size() < 2) break;
      schedules.push_back({kernel.shape(), {{.lanes = 4, .rows = 2}}, 64, 24, is_doubled});
    }
    for (const Schedule& schedule : schedules) {
      if (!space.admits(schedule)) continue;
      SCOPED_TRACE(describe(kernel) + " under " + to_string(schedule));
      local += space.effective(schedule).local_terms > 0 ? 1 : 0;
      const Code code = context.build(kernel, schedule);
      const KernelVerdict verdict = context.check(kernel, code);
      ASSERT_TRUE(verdict.passed()) << verdict.detail;
      const Tensor actual = launch(kernel, *code, arguments, machine);
      for (int64_t i = 0; i < actual.size(); ++i) {
        ASSERT_NEAR(actual.at(i) / expected.at(i), 1, arguments.size() == 1 ? 6e-7 : 4e-6);
      }
    }
  }
  EXPECT_GT(local, 0);
}

TEST(LongSums, ReproducibleOnesHaveTheSameBitsUnderEverySchedule) {
  const Sandbox sandbox;
  CompileContext context(sandbox.options);
  Random random(8);
  for (Kernel kernel : long_sums()) {
    kernel.is_reproducible = true;
    const std::vector<Tensor> arguments = normal_inputs(random, kernel.graph);
    const auto result = [&](const Schedule& schedule) {
      return values(launch(kernel, *context.build(kernel, schedule), arguments));
    };
    const std::vector<float> first = result(Space(kernel, context.machine()).scalar());
    for (int round = 0; round < 4; ++round) {
      const Schedule schedule =
          round < 2 ? random_schedule(random, kernel) : random_group_schedule(random, kernel);
      EXPECT_EQ(result(schedule), first) << describe(kernel) << " under " << to_string(schedule);
    }
  }
}

/// Replaces the code of a sum or a dot product by one loop with one accumulator.
void add_in_turn(const Kernel& kernel, const Schedule& /*schedule*/, loop::Function& function) {
  function.body.clear();
  loop::Emitter emitter(function);
  const Scalar zero{function.dtypes[0]};
  const loop::Register total = emitter.literal(zero, 1);
  emitter.repeat(0, element_count(kernel.graph[0].shape()), 1, [&](const Affine& term) {
    std::vector<loop::Register> operands;
    for (loop::Buffer buffer = 0; buffer < function.result(); ++buffer) {
      operands.push_back(emitter.load(1, {buffer, term}, {}, zero));
    }
    operands.push_back(total);
    emitter.update(total, operands.size() == 2 ? loop::Op::add : loop::Op::fma, operands);
  });
  emitter.store({function.result(), 0}, total);
}

TEST(LongSums, TheCheckRejectsOneThatAddsItsTermsInTurn) {
  Sandbox sandbox;
  sandbox.options.after_lowering = add_in_turn;
  CompileContext context(sandbox.options);
  const auto passes = [&](int64_t terms, bool multiplies) {
    Net net;
    const Value x = net.input({1, terms});
    const Kernel kernel = kernel_of(net, multiplies ? net.op("MatMul", {x, net.input({terms, 1})})
                                                    : reduce(ScalarOp::add, x, {1}));
    return context.check(kernel, context.build(kernel, {kernel.shape(), {{}}})).passed();
  };
  EXPECT_TRUE(passes(32, false));
  EXPECT_TRUE(passes(256, true));
  for (int64_t terms = 3'000; terms < 300'000; terms += terms / 3) {
    EXPECT_FALSE(passes(terms, false)) << terms;
    EXPECT_FALSE(passes(4 * terms, true)) << 4 * terms;
  }
}

}  // namespace
}  // namespace veritune::testing
