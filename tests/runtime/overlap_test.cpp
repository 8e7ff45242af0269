// Runs from several threads, and cancelling them.
#include <gtest/gtest.h>

#include <future>
#include <latch>

#include "helpers/backends.h"
#include "helpers/models.h"
#include "import/onnx/document.h"
#include "session/session.h"
#include "support/cancellation.h"

namespace veritune::testing {
namespace {

/// Three kernels, which pass their results through the arena.
Graph three_products() {
  Net net;
  Value x = net.input({8, 16});
  for (int layer = 0; layer < 3; ++layer) {
    x = net.op("Relu", {net.op("MatMul", {x, net.weight({16, 16})})});
  }
  return net.finish({x});
}

/// Two requests to one module, with the answers that it gives when they come alone.
struct Requests {
  explicit Requests(CompileContext& context) : module(compile(graph, context).artifact, 2) {}

  std::vector<float> answer(const std::vector<Tensor>& inputs) const {
    return values(module.run_in_order(inputs).at(0));
  }

  Graph graph = three_products();
  Module module;
  Random random;
  std::vector<Tensor> first = normal_inputs(random, graph);
  std::vector<Tensor> second = normal_inputs(random, graph);
  std::vector<float> first_answer = answer(first);
  std::vector<float> second_answer = answer(second);
};

TEST_P(OnEveryBackend, AWholeRunFitsBetweenAnyTwoStepsOfAnother) {
  const Requests it(context);
  ASSERT_NE(it.first_answer, it.second_answer);
  std::vector<float> watched;
  it.module.watch(it.first, [&](size_t step, std::span<void* const> operands) {
    EXPECT_EQ(std::async(std::launch::async, [&] { return it.answer(it.second); }).get(),
              it.second_answer);
    if (step + 1 < it.module.model().steps.size()) return;
    const auto* result = static_cast<const float*>(operands.back());
    watched.assign(result, result + it.first_answer.size());
  });
  EXPECT_EQ(watched, it.first_answer);
}

TEST_P(OnEveryBackend, ManyThreadsGetTheirOwnAnswers) {
  const Requests it(context);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 6; ++thread) {
    threads.emplace_back([&, is_first = thread % 2 == 0] {
      for (int run = 0; run < 30; ++run) {
        ASSERT_EQ(it.answer(is_first ? it.first : it.second),
                  is_first ? it.first_answer : it.second_answer);
      }
    });
  }
}

TEST_P(OnEveryBackend, CancellingEndsOneRunBeforeItsNextStep) {
  const Requests it(context);
  std::atomic<bool> flag = false;
  const CancellationScope scope(&flag);
  int steps = 0;
  const auto cancel = [&](size_t, std::span<void* const>) {
    ++steps;
    flag = true;
    EXPECT_EQ(std::async(std::launch::async, [&] { return it.answer(it.second); }).get(),
              it.second_answer);
  };
  EXPECT_THROW(it.module.watch(it.first, cancel), Cancelled);
  EXPECT_EQ(steps, 1);
  EXPECT_THROW(it.answer(it.first), Cancelled);
  flag = false;
  EXPECT_EQ(it.answer(it.first), it.first_answer);
}

TEST_P(OnEveryAccelerator, ALongModelGivesTheSameAnswerInBatches) {
  const Requests it(context);
  format::ModelT model = it.module.model();
  for (auto& kernel : model.kernels) {
    kernel = std::make_shared<format::KernelT>(*kernel);
    kernel->operations = 2e10;
  }
  const Module batched(std::make_shared<const Artifact>(model, it.module.artifact()->weights()), 1);
  EXPECT_EQ(values(batched.run_in_order(it.first).at(0)), it.first_answer);
  const std::atomic<bool> flag = false;
  const CancellationScope scope(&flag);
  EXPECT_EQ(values(batched.run_in_order(it.second).at(0)), it.second_answer);
}

TEST(LoadedKernel, StartsNoTaskOnceItIsCancelled) {
  const Sandbox sandbox;
  CompileContext context(sandbox.options);
  const auto artifact = compile(three_products(), context).artifact;
  const std::atomic<bool> flag = true;
  const CancellationScope scope(&flag);
  ThreadPool pool(2);
  // A task would fault, for want of buffers.
  EXPECT_THROW(LoadedKernel(*artifact->model().kernels.at(0)->code).launch(pool, nullptr, {}),
               Cancelled);
}

Model negation_of_any_shape() {
  using namespace onnx;
  proto::ModelProto model;
  model.add_opset_import()->set_version(17);
  proto::GraphProto& graph = *model.mutable_graph();
  graph.add_input()->set_name("x");
  graph.mutable_input(0)->mutable_type()->mutable_tensor_type()->set_elem_type(1);
  graph.add_output()->set_name("y");
  proto::NodeProto& node = *graph.add_node();
  node.set_op_type("Neg");
  node.add_input("x");
  node.add_output("y");
  return Model::parse(model.SerializeAsString());
}

/// A session that has compiled one element, and whose next compile stops until it is released.
class StalledCompile : public ::testing::Test {
 protected:
  StalledCompile() {
    expect_negation(1);
    stalls = true;
  }

  void expect_negation(int64_t size, const std::atomic<bool>* flag = nullptr) {
    const CancellationScope scope(flag);
    EXPECT_EQ(values(session.run({{"x", Tensor::filled({DType::float32, {size}}, 2)}})[0].second),
              std::vector<float>(size, -2));
  }

  std::future<void> start(int64_t size, const std::atomic<bool>* flag = nullptr) {
    return std::async(std::launch::async, [=, this] { expect_negation(size, flag); });
  }

  CompileOptions stalling() {
    CompileOptions options = sandbox.options;
    options.fixes_shapes = true;
    options.after_pass = [this](std::string_view, Graph&) {
      if (!stalls.exchange(false)) return;
      stalled.count_down();
      released.wait();
    };
    return options;
  }

  Sandbox sandbox;
  std::atomic<bool> stalls = false;
  std::latch stalled{1};
  std::latch released{1};
  Session session{negation_of_any_shape(), stalling()};
};

TEST_F(StalledCompile, DelaysOnlyThoseWhoCompileAndTheyCanBeCancelled) {
  std::future<void> compiling = start(2);
  stalled.wait();
  std::atomic<bool> flag = false;
  std::future<void> same = start(2);
  std::future<void> impatient = start(3, &flag);
  expect_negation(1);
  EXPECT_EQ(session.artifacts().size(), 1);
  flag = true;
  EXPECT_THROW(impatient.get(), Cancelled);
  released.count_down();
  compiling.get();
  same.get();
  EXPECT_EQ(session.artifacts().size(), 2);
}

TEST_F(StalledCompile, IsTakenOverByAnotherRunIfItIsCancelled) {
  std::atomic<bool> flag = false;
  std::future<void> compiling = start(2, &flag);
  stalled.wait();
  std::future<void> same = start(2);
  flag = true;
  released.count_down();
  EXPECT_THROW(compiling.get(), Cancelled);
  same.get();
  expect_negation(2);
}

}  // namespace
}  // namespace veritune::testing
