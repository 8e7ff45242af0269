#include <gmock/gmock.h>

#include "helpers/backends.h"
#include "helpers/models.h"
#include "runtime/gpu/vulkan/queue.h"

namespace veritune::testing {
namespace {

class OnLavapipe : public ::testing::Test {
 protected:
  Code code_for(const Graph& model, const Schedule& schedule) {
    return context.build(last_kernel(model), schedule);
  }

  Selected selected{backend_named("lavapipe")};
  CompileContext context{selected.sandbox.options};
  Net net;
};

TEST_F(OnLavapipe, TheValidationLayerIsListening) {
  const Kernel kernel = last_kernel(net.finish({net.input({64}) * 3}));
  const Code code = context.build(kernel, {{64}, {{}}, 64});
  ASSERT_TRUE(context.check(kernel, code).passed());
  // The module claims a capability that it may not: ImageBasic, in place of RoundingModeRTE.
  *std::ranges::find(code->spirv, 4467) = 13;
  code->source += "\n";  // by which an agent knows what it has built
  const KernelVerdict verdict = context.check(kernel, code);
  EXPECT_EQ(verdict.outcome, rejection::crash);
  EXPECT_THAT(verdict.detail, ::testing::HasSubstr("Trace/breakpoint"));
}

TEST_F(OnLavapipe, WhatADeviceLacksIsRefusedBeforeItsDriverSeesIt) {
  const Value x = net.input({64});
  const Code rem = code_for(net.finish({apply(ScalarOp::rem, x, x + 1)}), {{64}, {{}}, 64});
  Net other;
  const Code product =
      code_for(other.finish({other.op("MatMul", {other.input({8, 8}), other.input({8, 8})})}),
               {{8, 8}, {{}}, 64, 4});
  const auto refusal = [&](const Code& code,
                           const std::function<void(Accelerator&)>& weaken) -> std::string {
    for (vulkan::Device device : vulkan::list_devices()) {
      if (device.description.is_gpu) continue;
      weaken(device.description);
      try {
        vulkan::open_queue(device, gpu::Profiling::off)->build(*code);
      } catch (const gpu::OverLimit& error) {
        return error.what();
      }
    }
    return "";
  };
  using ::testing::HasSubstr;
  // A remainder of floats divides their significands as 64-bit integers.
  EXPECT_THAT(refusal(rem, [](Accelerator& it) { it.has.int64 = false; }),
              HasSubstr("lacks int64"));
  EXPECT_EQ(refusal(product, [](Accelerator& it) { it.has = {false, false, false, false}; }), "");
  EXPECT_THAT(refusal(product, [](Accelerator& it) { it.largest_group = 63; }),
              HasSubstr("64 items"));
  EXPECT_THAT(refusal(product, [](Accelerator& it) { it.local_memory = 64; }),
              HasSubstr("local memory"));
  EXPECT_THAT(refusal(product, [](Accelerator& it) { it.most_operands = 2; }),
              HasSubstr("3 buffers"));
}

}  // namespace
}  // namespace veritune::testing
