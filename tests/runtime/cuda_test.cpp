// The CUDA driver code on the stand-in, and generated code through NVIDIA's own compiler.
#include <gmock/gmock.h>

#include "codegen/source.h"
#include "compile/pipeline.h"
#include "helpers/backends.h"
#include "helpers/models.h"
#include "helpers/random_kernels.h"
#include "optimize/regions.h"
#include "runtime/gpu/cuda/compiler.h"
#include "runtime/gpu/queue.h"

namespace veritune::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

const Machine& large_cuda_gpu() {
  static const Machine machine{.accelerator = Accelerator{.is_gpu = true,
                                                          .units = 108,
                                                          .largest_group = 1024,
                                                          .local_memory = 49152,
                                                          .largest_allocation = int64_t{1} << 34,
                                                          .most_operands = 512,
                                                          .api = Api::cuda}};
  return machine;
}

std::string default_source(const Kernel& kernel) {
  return codegen::print_cuda(lower(kernel, Space(kernel, large_cuda_gpu()).best_guess()).function);
}

class Nvrtc : public ::testing::Test {
 protected:
  Environment environment{{"VERITUNE_NVRTC", REAL_NVRTC}};
};

TEST_F(Nvrtc, CompilesDefaultSchedulesWithNoSpill) {
  std::vector<Kernel> kernels = kernels_in(small_mobilenet());
  for (int seed = 0; seed < scaled(6); ++seed) {
    std::ranges::copy(kernels_in(random_model(seed)), std::back_inserter(kernels));
  }
  Net net;
  kernels.push_back(last_kernel(
      net.finish({net.op("MatMul", {net.input({2048, 512}), net.weight({512, 2048})})})));
  for (const int capability : {80, 90}) {
    const cuda::Compiler compiler(capability, 13000);
    for (const Kernel& kernel : kernels) {
      const cuda::Image image = compiler.compile(cuda::without_spills + default_source(kernel),
                                                 {"--ptxas-options=-v", "--no-cache"});
      EXPECT_THAT(image.bytes, ::testing::StartsWith("\177ELF"));
      EXPECT_THAT(image.log, HasSubstr(" 0 bytes stack frame, 0 bytes spill stores"))
          << describe(kernel);
    }
  }
}

TEST_F(Nvrtc, MakesAProductOfVectorsAndTrueFloat32) {
  Net net;
  const Value product = net.op("MatMul", {net.input({2048, 512}), net.weight({512, 2048})});
  const Kernel kernel = last_kernel(net.finish({sqrt(apply(ScalarOp::abs, product)) / product}));
  const Schedule schedule = Space(kernel, large_cuda_gpu()).best_guess();
  EXPECT_TRUE(schedule.double_buffered) << to_string(schedule);
  EXPECT_GE(schedule.stages[0].rows * schedule.stages[0].vectors * schedule.stages[0].lanes, 32);
  // A GPU that NVRTC does not know gets PTX, which can be read.
  const std::string ptx = cuda::Compiler(81, 99000).compile(default_source(kernel)).bytes;
  for (const char* wanted : {"fma.rn.f32", "div.rn.f32", "sqrt.rn.f32", "ld.global.nc.v4",
                             "ld.shared.v4", "st.global.wb.v4"}) {
    EXPECT_THAT(ptx, HasSubstr(wanted));
  }
  for (const char* unwanted : {"tf32", "mma", ".ftz", ".approx", ".f64"}) {
    EXPECT_THAT(ptx, Not(HasSubstr(unwanted)));
  }
}

TEST_F(Nvrtc, TakesTensorCoresWhereTheGpuHasThem) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    Net net;
    const Value x = net.builder.input("x", {dtype, {64, 64}});
    CompileOptions options;
    options.target = "cuda";
    const Graph graph = optimize(
        net.finish({net.op("MatMul", {x, net.builder.input("y", {dtype, {64, 64}})})}), options);
    const Kernel kernel = cut_regions(graph, Offers::none).back().alternatives[0][0].kernel;
    const auto schedule =
        parse_schedule("block 32x64 group 64 stage 32 double; tile 4x1x8 unroll 1 matrix");
    const std::string source =
        codegen::print_cuda(lower(kernel, schedule.value_or(Schedule())).function);
    EXPECT_THAT(cuda::Compiler(90, 13000).compile(source).bytes, ::testing::StartsWith("\177ELF"));
    EXPECT_THAT(cuda::Compiler(81, 99000).compile(source).bytes, HasSubstr("mma.sync"));
    EXPECT_THAT(cuda::Compiler(76, 99000).compile(source).bytes, Not(HasSubstr("mma.sync")));
  }
}

TEST_F(Nvrtc, SaysWhatIsWrong) {
  EXPECT_THAT([] { cuda::Compiler(80, 13000).compile("nonsense"); },
              ThrowsMessage<gpu::BuildFailure>(HasSubstr("kernel.cu(1)")));
  EXPECT_THAT([] { cuda::Compiler(80, 12040); },
              ThrowsMessage<DeviceError>(
                  AllOf(HasSubstr("newer than the driver"), HasSubstr("nvrtc-cu12"))));
  EXPECT_THAT([] { cuda::Compiler(80, 11080); },
              ThrowsMessage<DeviceError>(HasSubstr("CUDA 12 or later")));
  EXPECT_THAT([] { cuda::Compiler(61, 13000); }, ThrowsMessage<DeviceError>(HasSubstr("sm_61")));
  const Environment absent{{"VERITUNE_NVRTC", "absent.so"}};
  EXPECT_THAT([] { cuda::Compiler(80, 13000); },
              ThrowsMessage<DeviceError>(HasSubstr("absent.so")));
}

TEST(Cuda, AStickyErrorCostsOneKernelAndAnAgent) {
  Selected selected(backend_named("emulated_cuda"));
  const std::filesystem::path log = selected.sandbox.folder.path() / "log";
  const Environment environment{{"EMULATED_CUDA_LOG", log}};
  int64_t shift = 0;
  selected.sandbox.options.after_lowering = [&](const Kernel&, const Schedule&,
                                                loop::Function& function) {
    loop::for_each_statement(function.body, [&](loop::Statement& statement) {
      if (auto* store = std::get_if<loop::Store>(&statement.kind)) store->to.index += shift;
    });
  };
  CompileContext context(selected.sandbox.options);
  Net net;
  const Kernel kernel = last_kernel(net.finish({net.input({64}) * 3}));
  const auto verdict = [&](int64_t by) {
    shift = by;
    return context.check(kernel, context.build(kernel, {{64}, {{}}, 64}));
  };
  const KernelVerdict wild = verdict(int64_t{1} << 45);
  EXPECT_EQ(wild.outcome, rejection::launch_failed);
  EXPECT_THAT(wild.detail, HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"));
  std::filesystem::remove(log);
  EXPECT_TRUE(verdict(0).passed());
  EXPECT_THAT(as_text(read_file(log).bytes()), ::testing::StartsWith("init"));
}

}  // namespace
}  // namespace veritune::testing
