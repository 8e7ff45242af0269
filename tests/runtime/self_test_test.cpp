#include "runtime/self_test/self_test.h"

#include <gmock/gmock.h>

#include <fstream>

#include "compile/plan/assemble.h"
#include "helpers/models.h"
#include "helpers/mutations.h"
#include "helpers/random_kernels.h"
#include "helpers/running.h"
#include "session/shipping.h"

namespace veritune::testing {
namespace {

/// A saved model, as it arrives on a machine that has not checked it.
struct Arrival {
  explicit Arrival(Graph source)
      : graph(std::move(source)),
        artifact(shipped({compile(graph, sandbox.options).artifact}, sandbox.options)[0]),
        model(artifact->model()) {
    model.device = "another processor";
  }

  /// Replaces a kernel's code, or that of its scalar fallback, by a mutant.
  void damage(size_t number, bool is_plain, const std::string& mutation = "no store") {
    format::KernelT stored = *model.kernels.at(number);
    const Kernel kernel = kernel_of(stored);
    Lowered lowered = lower(
        kernel,
        parse_schedule(is_plain ? stored.scalar_schedule : stored.schedule).value_or(Schedule()));
    const size_t last = count_sites(mutation_named(mutation), lowered.function, kernel) - 1;
    mutate(mutation_named(mutation), last, lowered.function, kernel);
    (is_plain ? stored.scalar : stored.code) = generate(kernel, lowered, machine);
    model.kernels[number] = std::make_shared<format::KernelT>(stored);
  }

  std::shared_ptr<const Artifact> load() {
    SelfTestRunner counting = in_process_runner(machine);
    counting.kernel = [this, examine = counting.kernel](const format::KernelT& kernel) {
      ++examined;
      return examine(kernel);
    };
    return self_tested(std::make_shared<const Artifact>(model, artifact->weights()), machine,
                       counting, sandbox.folder.path());
  }

  Sandbox sandbox;
  Machine machine = host_machine(2);
  Graph graph;
  std::shared_ptr<const Artifact> artifact;
  format::ModelT model;
  size_t examined = 0;
};

TEST(SelfTest, AccusesNoHealthyKernel) {
  for (int seed = 0; seed < scaled(24); ++seed) {
    Arrival arrival(random_model(seed));
    EXPECT_THAT(arrival.load()->model().fallbacks, ::testing::IsEmpty()) << seed;
    EXPECT_EQ(arrival.examined, arrival.model.kernels.size());
  }
}

TEST(SelfTest, RunsOnceOnANewMachineAndNeverOnItsOwn) {
  Arrival arrival(small_mobilenet());
  const size_t kernels = arrival.model.kernels.size();
  arrival.load();
  arrival.load();
  EXPECT_EQ(arrival.examined, kernels);
  arrival.machine.name = "a third processor";
  arrival.load();
  EXPECT_EQ(arrival.examined, 2 * kernels);
  arrival.machine.name = arrival.model.device;
  arrival.load();
  EXPECT_EQ(arrival.examined, 2 * kernels);
}

TEST(SelfTest, SwapsEachWrongKernelAndPacksItsWeightsAnew) {
  Arrival arrival(small_mobilenet());
  size_t damaged = 0;
  for (size_t number = 0; number < arrival.model.kernels.size(); ++number) {
    if (!arrival.model.kernels[number]->scalar) continue;
    arrival.damage(number, false);
    ++damaged;
  }
  ASSERT_GE(damaged, 4);
  const auto expect_right = [&] {
    const std::shared_ptr<const Artifact> loaded = arrival.load();
    EXPECT_EQ(loaded->model().fallbacks.size(), damaged);
    const auto saved_again = decode_artifacts(encode_artifacts({loaded}))[0];
    EXPECT_LT(distance_from_reference(arrival.graph, {saved_again, {}}), 1e-5);
    return std::exchange(arrival.examined, 0);
  };
  EXPECT_GT(expect_right(), 0);
  EXPECT_EQ(expect_right(), 0);
  for (const auto& entry :
       std::filesystem::directory_iterator(arrival.sandbox.folder.path() / "self-tests")) {
    std::fstream(entry.path()).seekp(40).put('!');
  }
  EXPECT_GT(expect_right(), 0) << "a damaged verdict is not believed";
}

TEST(SelfTest, NoticesLostPrecision) {
  Net net;
  Arrival arrival(net.finish({net.op("MatMul", {net.input({24, 96}), net.weight({96, 48})})}));
  arrival.damage(0, false, "narrowed first operand");
  EXPECT_EQ(arrival.load()->model().fallbacks.size(), 1);
}

TEST(SelfTest, RefusesIfTheScalarFallbackOrTheWholeIsWrongToo) {
  const auto refuses_with = [](Arrival& arrival, const char* reason) {
    for (int attempt = 0; attempt < 2; ++attempt) {
      EXPECT_THAT([&] { arrival.load(); },
                  ::testing::ThrowsMessage<CheckError>(::testing::HasSubstr(reason)));
    }
  };
  Arrival both(small_mobilenet());
  both.damage(0, false);
  both.damage(0, true);
  refuses_with(both, "its scalar fallback too");

  Arrival disordered(small_mobilenet());
  std::swap(disordered.model.steps[0], disordered.model.steps[1]);
  refuses_with(disordered, "the whole model");
}

}  // namespace
}  // namespace veritune::testing
