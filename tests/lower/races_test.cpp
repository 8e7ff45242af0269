// Work-groups under Oclgrind, which sees races and wild accesses that happen to do no harm.
#include <gmock/gmock.h>

#include "graph/text/text.h"
#include "helpers/backends.h"
#include "helpers/random_kernels.h"
#include "helpers/running.h"

namespace veritune::testing {
namespace {

/// Oclgrind exits with 0 whatever it finds, and says so only in its log.
class UnderOclgrind : public ::testing::Test {
 protected:
  void SetUp() override {
    replace_file(sandbox.folder.path() / "oclgrind.icd",
                 as_bytes("/usr/lib/oclgrind/liboclgrind-rt-icd.so\n"));
    sandbox.options.target = "opencl";
    sandbox.options.time_limit = 600;
  }

  /// One launch: the simulator needs no second one to see a race.
  static KernelVerdict launch_once(CompileContext& context, const Kernel& kernel,
                                   const Schedule& schedule) {
    return context.race({{context.probes(kernel), context.build(kernel, schedule)}}, 1, false)
        .verdict;
  }

  std::string findings() const {
    return std::filesystem::exists(log) ? std::string(as_text(read_file(log).bytes())) : "";
  }

  Sandbox sandbox;
  std::filesystem::path log = sandbox.folder.path() / "log.txt";
  Environment environment{{"OCL_ICD_VENDORS", sandbox.folder.path()},
                          {"OCLGRIND_LOG", log},
                          {"OCLGRIND_DATA_RACES", "1"},
                          {"OCLGRIND_UNIFORM_WRITES", "1"},
                          {"OCLGRIND_CHECK_API", "1"}};
};

TEST_F(UnderOclgrind, RandomSchedulesHaveNoRaceAndStayInBounds) {
  CompileContext context(sandbox.options);
  ASSERT_THAT(context.machine().accelerator.value_or(Accelerator()).name,
              ::testing::HasSubstr("Oclgrind"));
  int schedules = 0;
  int with_barriers = 0;
  for (int seed = 0; seed < scaled(64); ++seed) {
    Random random(seed);
    for (const Kernel& kernel : kernels_in(random_model(seed))) {
      const Schedule schedule = random_group_schedule(random, kernel);
      if (context.probes(kernel)->work > 1e5 ||
          !Space(kernel, context.machine()).admits(schedule)) {
        continue;
      }
      SCOPED_TRACE(to_string(schedule) + "\n" + print_graph(kernel.graph));
      ASSERT_TRUE(launch_once(context, kernel, schedule).passed());
      ASSERT_EQ(findings(), "");
      ++schedules;
      with_barriers +=
          context.build(kernel, schedule)->source.find("barrier") != std::string::npos ? 1 : 0;
    }
  }
  EXPECT_GT(with_barriers, schedules / 10);
  fmt::print("{} scheduled kernels, {} with barriers\n", schedules, with_barriers);
}

TEST_F(UnderOclgrind, AMissingBarrierAndAWildReadAreSeen) {
  Net net;
  const Kernel kernel =
      last_kernel(net.finish({net.op("MatMul", {net.input({4, 8}), net.input({8, 4})})}));
  bool reads_wild = false;
  sandbox.options.after_lowering = [&](const Kernel&, const Schedule&, loop::Function& function) {
    loop::for_each_statement(function.body, [&](loop::Statement& statement) {
      if (std::holds_alternative<loop::Barrier>(statement.kind)) {
        statement.kind = loop::Prefetch{0, 0};
      }
      if (auto* load = std::get_if<loop::Load>(&statement.kind); load && reads_wild) {
        load->from.index += 5000;
      }
    });
  };
  CompileContext context(sandbox.options);
  launch_once(context, kernel, {{4, 4}, {{}}, 16, 4});
  EXPECT_THAT(findings(), ::testing::HasSubstr("data race"));
  reads_wild = true;
  launch_once(context, kernel, {{4, 4}, {{}}, 16});
  EXPECT_THAT(findings(), ::testing::HasSubstr("Invalid read"));
}

TEST(UnderEmulation, EachMissingBarrierShowsInOneOfTheTwoOrders) {
  Net net;
  const Kernel kernel =
      last_kernel(net.finish({net.op("MatMul", {net.input({4, 16}), net.input({16, 4})})}));
  for (const bool double_buffered : {false, true}) {
    for (const int missing : {0, 1, 2}) {
      int failures = 0;
      for (const char* name : {"emulated_cuda", "emulated_cuda_backwards"}) {
        Selected selected(backend_named(name));
        selected.sandbox.options.after_lowering = [&](const Kernel&, const Schedule&,
                                                      loop::Function& function) {
          int number = 0;
          loop::for_each_statement(function.body, [&](loop::Statement& statement) {
            if (std::holds_alternative<loop::Barrier>(statement.kind) && number++ == missing) {
              statement.kind = loop::Prefetch{0, 0};
            }
          });
        };
        CompileContext context(selected.sandbox.options);
        const Code code = context.build(kernel, {{4, 4}, {{}}, 16, 4, double_buffered});
        failures += context.check(kernel, code).passed() ? 0 : 1;
      }
      EXPECT_EQ(failures > 0, missing < 2) << "there are two, and number " << missing << " is gone";
    }
  }
}

}  // namespace
}  // namespace veritune::testing
