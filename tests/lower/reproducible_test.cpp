// With a fixed order of summation, no choice of the compiler's changes a bit.
#include <gmock/gmock.h>

#include <set>

#include "compile/select.h"
#include "graph/text/text.h"
#include "helpers/random_kernels.h"
#include "helpers/running.h"
#include "helpers/typed_kernels.h"
#include "runtime/module.h"

namespace veritune::testing {
namespace {

/// The distinct results of random schedules, on each instruction set with fused multiply-adds.
size_t count_results(Random& random, const Kernel& kernel) {
  const std::vector<Tensor> arguments = normal_inputs(random, kernel.graph);
  std::set<std::string> results;
  for (const Machine& machine : processors()) {
    if (machine.isa == Isa::sse2) continue;
    const Space space(kernel, machine);
    for (const Schedule& schedule :
         {space.scalar(), space.best_guess(), random_schedule(random, kernel)}) {
      const Tensor result =
          launch(kernel, *generate(kernel, lower(kernel, schedule), machine), arguments);
      results.emplace(as_text(result.bytes()));
    }
  }
  return results.size();
}

TEST(Reproducible, KernelsGiveTheSameBitsUnderAnyScheduleWhileOthersDoNot) {
  int varying = 0;
  for (int seed = 0; seed < scaled(24); ++seed) {
    Random random(seed);
    for (Kernel kernel : kernels_in(random_model(seed))) {
      if (varying == 0 && count_results(random, kernel) > 1) ++varying;
      kernel.is_reproducible = true;
      EXPECT_EQ(count_results(random, kernel), 1) << "seed " << seed << "\n"
                                                  << print_graph(kernel.graph);
    }
  }
  EXPECT_GT(varying, 0);
}

TEST(Reproducible, AWindowThatRunsBackwardsKeepsItsOrderWhenUnrolled) {
  Net net;
  const Value x = net.input({40, 16});
  const Access at = identity_access(3);
  const Value y = net.builder.add(Reduce{ScalarOp::add, {5}, {at[0] - at[2] + 4, at[1]}}, {x},
                                  {DType::float32, {36, 16}});
  const Kernel kernel{net.finish({y}), {false}, y.shape(), true};
  const std::vector<Tensor> arguments = normal_inputs(net.random, kernel.graph);
  const auto run = [&](int unroll) {
    const Schedule schedule{y.shape(), {{.lanes = 8, .rows = 3, .unroll = unroll}}};
    return values(
        launch(kernel, *generate(kernel, lower(kernel, schedule), host_machine(1)), arguments));
  };
  EXPECT_EQ(run(1), run(5));
}

Graph encoder_layer() {
  Net net;
  const Value x = net.input({1, 33, 48});
  const auto dense = [&](Value from) {
    return net.op("MatMul", {from, net.weight({48, 48}, 0.15)});
  };
  const auto heads = [&] { return transpose(reshape(dense(x), {1, 33, 2, 24}), {0, 2, 1, 3}); };
  const Value queries = heads();
  const Value scores = net.op("MatMul", {queries, transpose(heads(), {0, 1, 3, 2})});
  const Value mixed = net.op("MatMul", {net.op("Softmax", {scores * 0.2}), heads()});
  const Value sum = dense(reshape(transpose(mixed, {0, 2, 1, 3}), {1, 33, 48})) + x;
  return net.finish(
      {dense(net.op("LayerNormalization", {sum, net.weight({48}), net.weight({48})}))});
}

TEST(Reproducible, EachAlternativeOfEachRegionGivesTheSameBits) {
  for (const Graph& model : {encoder_layer(), small_mobilenet()}) {
    Sandbox sandbox;
    sandbox.options.reproducible = true;
    CompileContext context(sandbox.options);
    Random random(1);
    const std::vector<Tensor> inputs = normal_inputs(random, model);
    std::set<std::string> results;
    std::set<size_t> step_counts;
    for (size_t choice = 0; choice < 4; ++choice) {
      for (const Region& region : regions_for(optimize(model, sandbox.options), context)) {
        context.records().set_choice(digest_of(region), choice % region.alternatives.size());
      }
      const Module module(compile(model, context).artifact, static_cast<int>(1 + choice));
      results.emplace(as_text(module.run_in_order(inputs)[0].bytes()));
      step_counts.insert(module.model().steps.size());
    }
    EXPECT_EQ(results.size(), 1);
    EXPECT_GT(step_counts.size(), 1);
  }
}

}  // namespace
}  // namespace veritune::testing
