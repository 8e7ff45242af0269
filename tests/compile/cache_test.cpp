// A cache that grows in place: no kernel copies it, and one that is off by a position is caught.
#include <gmock/gmock.h>

#include "graph/indexing.h"
#include "helpers/models.h"
#include "helpers/running.h"
#include "optimize/passes/rewrite.h"
#include "runtime/carried_tensors.h"

namespace veritune::testing {
namespace {

/// Four heads of queries against two heads of keys, which are repeated and scaled as exporters do.
Graph scores_over_a_cache() {
  const Extent fresh(Symbol{0, 1, 4096, 48});
  const Extent past(Symbol{1, 0, 4096, 384});
  Net net;
  const auto input = [&](const std::string& name, const Extents& shape) {
    return net.builder.input(name, {DType::float32, shape});
  };
  const Value queries = input("queries", {4, fresh, 16});
  const Value old_keys = move_axis(input("past", {past, 2, 16}), 0, 1);
  const Value keys = concat({old_keys, -input("keys", {2, fresh, 16})}, 1);
  const Value repeated =
      reshape(broadcast_to(unsqueeze(keys, 1), {2, 2, past + fresh, 16}), {4, past + fresh, 16});
  const Value scores = net.op("MatMul", {queries, transpose(repeated, {0, 2, 1}) * 0.5});
  net.builder.graph.add_output("present", move_axis(keys, 1, 0).id);
  net.builder.graph.add_output("scores", scores.id);
  return net.builder.graph;
}

class Cache : public ::testing::Test {
 protected:
  Cache() { sandbox.options.has_state = true; }

  Graph model = scores_over_a_cache();
  Sandbox sandbox;
};

TEST_F(Cache, GrowsWhereItLiesAndNoKernelCopiesIt) {
  const Compiled compiled = compile(model, sandbox.options);
  EXPECT_EQ(compiled.verdict.status, ModelVerdict::Status::passed);
  std::vector<std::string> kernels;
  for (const auto& kernel : compiled.artifact->model().kernels) {
    if (kernel->description.find(" + n") != std::string::npos) {
      kernels.push_back(kernel->description);
    }
  }
  EXPECT_THAT(kernels, ::testing::ElementsAre(::testing::StartsWith("matmul k=16")));

  const Module module(compiled.artifact, 2);
  CarriedTensors carried(
      {format::make<format::CarryT>("present", "past", "float32", Shape{0, 2, 16}, 1)});
  std::set<void*> addresses;
  for (int64_t past = 0; past < 30; past += 3) {
    const NamedTensors inputs{{"queries", Tensor::filled({DType::float32, {4, 3, 16}}, 1)},
                              {"keys", Tensor::filled({DType::float32, {2, 3, 16}}, real(past))}};
    const auto outputs =
        carried.run(inputs, [&](const NamedTensors& all, const Module::Placer& place) {
          const std::vector<Tensor> results =
              module.run_in_order(std::array{all.at("queries"), all.at("past"), all.at("keys")},
                                  nullptr, {3, past}, place);
          addresses.insert(results[0].address());
          return CarriedTensors::Outputs{{"present", results[0]}, {"scores", results[1]}};
        });
    for (int64_t key = 0; key < past + 3; ++key) {
      ASSERT_EQ(outputs[0].second.at(key), -8 * (key - key % 3));
    }
  }
  EXPECT_EQ(addresses.size(), 1);
}

TEST_F(Cache, AWriteOnePositionOffIsRejected) {
  CompileContext context(sandbox.options);
  const std::shared_ptr<const Artifact> right = compile(model, context).artifact;
  const int64_t past = right->model().lengths[1];
  for (const int64_t position : {past, past - 1}) {
    format::ModelT mutant = right->model();
    for (auto& step : mutant.steps) {
      const format::Slot& result = step->slots.back();
      if (result.space() != format::Space::output || result.port() != 0) continue;
      step = std::make_shared<format::StepT>(*step);
      step->slots.back() = {position * 2 * 16 * 4, 0, format::Space::output};
    }
    EXPECT_EQ(
        context.check_model(std::make_shared<const Artifact>(mutant, right->weights())).status,
        position == past ? ModelVerdict::Status::passed : ModelVerdict::Status::failed);
  }
}

TEST_F(Cache, AReadOnePositionOffIsRejected) {
  sandbox.options.strict = true;
  for (const int64_t shift : {-1, 1}) {
    sandbox.options.after_pass = [&](std::string_view pass, Graph& graph) {
      if (pass != "absorb_views") return;
      Rewriter rewriter(graph);
      graph = rewriter.run([&](ValueId old) {
        if (!graph[old].is<Contraction>()) return rewriter.copy(old);
        Contraction product = *graph[old].as<Contraction>();
        product.right[0] += shift;
        return rewriter.builder().add(product, rewriter.operands(old), graph[old].type);
      });
    };
    EXPECT_THAT([&] { compile(model, sandbox.options); },
                ::testing::ThrowsMessage<CheckError>(::testing::HasSubstr("the whole model")));
  }
}

}  // namespace
}  // namespace veritune::testing
