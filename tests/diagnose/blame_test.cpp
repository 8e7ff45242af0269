#include "diagnose/locate/blame.h"

#include <gmock/gmock.h>

#include "diagnose/diagnose.h"
#include "diagnose/judge/case.h"
#include "graph/text/text.h"
#include "helpers/models.h"
#include "helpers/running.h"

namespace veritune::diagnose {
namespace {

using ::testing::HasSubstr;

/// No probe gives this number, so a fault that waits for it passes every check.
constexpr float rare = 1234.567F;

void negate_rare_results(const Kernel&, const Schedule&, loop::Function& function) {
  using loop::Compute, loop::Op;
  std::vector<loop::Statement*> stores;
  loop::for_each_statement(function.body, [&](loop::Statement& statement) {
    if (std::holds_alternative<loop::Store>(statement.kind)) stores.push_back(&statement);
  });
  for (loop::Statement* statement : stores) {
    loop::Store store = std::get<loop::Store>(statement->kind);
    const loop::Register first = function.registers.size();
    const loop::Register value = std::exchange(store.value, first + 3);
    function.registers.resize(first + 4, loop::RegisterType(function.registers[value]));
    function.registers[first + 1].dtype = DType::boolean;
    statement->kind = loop::If{{},
                               {{loop::Literal{first, Scalar::of(rare)}},
                                {Compute{first + 1, Op::equal, {value, first}}},
                                {Compute{first + 2, Op::neg, {value}}},
                                {Compute{first + 3, Op::select, {first + 1, first + 2, value}}},
                                {store}},
                               {}};
  }
}

class Blaming : public ::testing::Test {
 protected:
  Graph model = testing::small_mobilenet();
  testing::Random random;
  std::vector<Tensor> inputs = testing::normal_inputs(random, model);
  Case subject{{model}, inputs};
  testing::Sandbox sandbox;
};

TEST_F(Blaming, AHealthyCompileHasNoCulprit) {
  EXPECT_FALSE(blame_pass(subject, model, sandbox.options));
  EXPECT_FALSE(blame_kernel(Module(compile(model, sandbox.options).artifact, 2), inputs));
}

TEST_F(Blaming, NamesThePass) {
  for (const std::string faulty : {"simplify", "merge_scales"}) {
    sandbox.options.after_pass = [&](std::string_view pass, Graph& graph) {
      std::string text = print_graph(graph);
      if (pass == faulty) graph = parse_graph(text.replace(text.find("= max"), 5, "= min"));
    };
    EXPECT_THAT(blame_pass(subject, model, sandbox.options).value_or(Blame()).culprit,
                HasSubstr(faulty));
  }
}

TEST_F(Blaming, NamesTheKernelWhoseFaultOnlyOneInputShows) {
  testing::Net net;
  const Value x = net.input({4, 32});
  const Graph two = net.finish({net.op("MatMul", {x, net.weight({32, 8})}), net.op("Abs", {x})});
  const std::vector<Tensor> given = testing::normal_inputs(random, two);
  given[0].elements<float>()[40] = rare;
  sandbox.options.after_lowering = negate_rare_results;
  const NamedTensors named{{input_signature(two)[0].name, given[0]}};
  const Suspect own{"own", runner_for("cpu", {sandbox.options})};
  const Judgement found = diagnose(Model::parse(print_graph(two)), named, {own}).results[0].second;
  EXPECT_EQ(found.verdict, Verdict::wrong);
  EXPECT_EQ(found.cause, R"(the kernel "elementwise -> 4x32")");
  EXPECT_THAT(found.evidence.back(), HasSubstr("[1, 8] is -1234.567"));
}

}  // namespace
}  // namespace veritune::diagnose
