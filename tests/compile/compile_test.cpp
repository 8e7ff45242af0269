#include <gmock/gmock.h>

#include "compile/plan/assemble.h"
#include "compile/plan/memory_plan.h"
#include "graph/text/text.h"
#include "helpers/models.h"
#include "helpers/mutations.h"
#include "helpers/running.h"
#include "session/audit.h"
#include "support/log.h"

namespace veritune::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Compile : public ::testing::Test {
 protected:
  /// Drops a store from each kernel that `is_faulty` picks.
  void damage(const std::function<bool(const Kernel&, const Schedule&)>& is_faulty) {
    options.after_lowering = [is_faulty](const Kernel& kernel, const Schedule& schedule,
                                         loop::Function& function) {
      if (is_faulty(kernel, schedule)) mutate(mutation_named("no store"), 0, function, kernel);
    };
  }

  /// Makes a pass turn the first maximum into a minimum.
  void corrupt(const std::string& faulty_pass) {
    options.after_pass = [faulty_pass](std::string_view pass, Graph& graph) {
      if (pass != faulty_pass) return;
      std::string text = print_graph(graph);
      graph = parse_graph(text.replace(text.find("= max"), 5, "= min"));
    };
  }

  Graph model = small_mobilenet();
  Sandbox sandbox;
  CompileOptions& options = sandbox.options;
  std::vector<std::string> warnings;
  WarningScope scope{[this](const std::string& message) { warnings.push_back(message); }};
};

TEST_F(Compile, GivesTheReferencesAnswerWithNoFallback) {
  const Compiled compiled = compile(model, options);
  EXPECT_LT(distance_from_reference(model, compiled), 1e-5);
  EXPECT_EQ(compiled.verdict.status, ModelVerdict::Status::passed);
  EXPECT_THAT(warnings, ::testing::IsEmpty());
}

TEST_F(Compile, AFaultyDefaultGivesWayToTheScalarScheduleUnlessStrict) {
  compile(model, options);  // verdicts on healthy code must not vouch for other code
  damage([](const Kernel&, const Schedule& schedule) { return schedule.stages[0].lanes > 1; });
  const Compiled compiled = compile(model, options);
  EXPECT_LT(distance_from_reference(model, compiled), 1e-5);
  EXPECT_EQ(compiled.artifact->model().fallbacks.size(), compiled.artifact->model().kernels.size());
  EXPECT_THAT(warnings, Contains(HasSubstr("wrong-output")));
  options.strict = true;
  EXPECT_THAT([&] { compile(model, options); }, ThrowsMessage<CheckError>(HasSubstr("strict")));
}

TEST_F(Compile, AFaultyFusedKernelGivesWayToSplitOnes) {
  damage([](const Kernel&, const Schedule& schedule) { return schedule.stages.size() > 1; });
  EXPECT_LT(distance_from_reference(model, compile(model, options)), 1e-5);
  EXPECT_THAT(warnings, Contains(HasSubstr("other kernels for its region")));
}

TEST_F(Compile, RefusesWhenNothingIsRight) {
  damage([](auto&&...) { return true; });
  EXPECT_THAT([&] { compile(model, options); },
              ThrowsMessage<CheckError>(HasSubstr("no schedule")));
}

TEST_F(Compile, AWrongRewriteIsCaughtByTheWholeModelAndLeftOut) {
  corrupt("merge_scales");
  EXPECT_LT(distance_from_reference(model, compile(model, options)), 1e-5);
  EXPECT_THAT(warnings, Contains(HasSubstr("without graph rewrites")));
  corrupt("insert_copies");
  EXPECT_THAT([&] { compile(model, options); },
              ThrowsMessage<CheckError>(HasSubstr("even without")));
}

TEST_F(Compile, OutputsThatIgnoreTheInputMakeTheCheckInconclusive) {
  Net net;
  const Graph untrained = net.finish({net.input({10}) * 1e-9 + net.weight({10})});
  EXPECT_EQ(compile(untrained, options).verdict.status, ModelVerdict::Status::inconclusive);
  EXPECT_THAT(warnings, Contains(HasSubstr("inconclusive")));
}

TEST_F(Compile, CancellationAndDriftAreNoFalseAlarms) {
  Net distances;
  const Value x = distances.input({8, 64});
  const Value squares = reduce(ScalarOp::add, x * x, {1});
  const Value products = distances.op("MatMul", {x, transpose(x, {1, 0})});
  const Value gaps = sqrt(max(squares + transpose(squares, {1, 0}) - products * 2, 0));
  Net drift;
  const Value equal = drift.builder.constant(Tensor::filled({DType::float32, {16384, 8}}, 1e-3));
  const Value sums = drift.op("MatMul", {min(max(drift.input({8, 16384}), 1.7), 6), equal});
  options.strict = true;
  for (const Graph& valid : {distances.finish({gaps}), drift.finish({sums})}) {
    EXPECT_EQ(compile(valid, options).verdict.status, ModelVerdict::Status::passed);
  }
}

TEST_F(Compile, OutputsMayBeInputsConstantsOrEachOther) {
  Net net;
  const Value x = net.input({2, 3});
  const Value y = x * x;
  const Graph aliased =
      net.finish({x, net.weight({4}), y, y, reshape(y, {6}), concat({y, y, x}, 1)});
  EXPECT_LT(distance_from_reference(aliased, compile(aliased, options)), 1e-7);
}

TEST_F(Compile, AnAuditFindsWrongCodeAndWrongWeightsInAnArtifact) {
  const auto sound = compile(model, options).artifact;
  EXPECT_FALSE(audit(sound, options).has_finding());
  Blocks weights = sound->weights();
  Block& first = weights.begin()->second;
  const Tensor nines = Tensor::filled({DType::float32, {first.size / 4}}, 9);
  first.data = {first.data, nines.bytes().data()};
  EXPECT_EQ(audit(std::make_shared<const Artifact>(sound->model(), weights), options).model.status,
            ModelVerdict::Status::failed);
  --sound->model().kernels[0]->code->tasks;
  EXPECT_EQ(audit(sound, options).kernels[0].verdict.outcome, rejection::wrong_output);
}

TEST(MemoryPlan, ReusesMemoryAndItsValidatorCatchesOverlap) {
  Net net;
  Value x = net.input({4, 16});
  const Value kept = x = net.op("MatMul", {x, net.weight({16, 16})});
  for (int layer = 0; layer < 10; ++layer) x = net.op("MatMul", {x, net.weight({16, 16})});
  const Graph graph = optimize(net.finish({x + kept}), {});
  std::vector<Call> calls;
  for (const Region& region : cut_regions(graph)) calls.push_back(region.alternatives[0][0]);
  std::vector<format::Formula> formulas;
  FormulaWriter writer(formulas);
  const MemoryPlan plan = plan_memory(graph, calls, writer);
  validate_memory_plan(graph, calls, plan);
  EXPECT_EQ(plan.arena, 3 * 256);

  const MemoryPlan banked = plan_memory(graph, calls, writer, 384);
  validate_memory_plan(graph, calls, banked);
  EXPECT_EQ(banked.arena, 2 * 384 + 256);

  MemoryPlan overlapping = plan;
  overlapping.slots[calls[5].result] = plan.slots.at(calls[0].result);
  EXPECT_THROW(validate_memory_plan(graph, calls, overlapping), InternalError);
  EXPECT_THROW(validate_memory_plan(graph, calls, {plan.slots, plan.arena - 1}), InternalError);
  std::swap(calls[1], calls[2]);
  EXPECT_THROW(validate_memory_plan(graph, calls, plan), InternalError);
}

}  // namespace
}  // namespace veritune::testing
