#include <gmock/gmock.h>

#include "compile/plan/generate.h"
#include "helpers/machines.h"
#include "helpers/quantized.h"
#include "helpers/running.h"
#include "lower/lower.h"
#include "reference/reference.h"

namespace veritune::testing {
namespace {

/// Each instruction set that runs here, without its dot instruction and with it.
std::vector<Machine> paths_here() {
  std::vector<Machine> machines;
  for (const Isa isa : {Isa::sse2, Isa::avx2, Isa::avx512, Isa::neon}) {
    if (!host_supports(isa)) continue;
    machines.push_back({.isa = isa});
    const Machine extended{.isa = isa, .dots = host_platform().dots};
    if (dot_of(extended.platform()) != nullptr) machines.push_back(extended);
  }
  return machines;
}

std::vector<Tensor> arguments_for(Random& random, const Kernel& kernel) {
  std::vector<Tensor> arguments;
  for (const auto& [name, type] : input_signature(kernel.graph)) {
    Tensor& tensor = arguments.emplace_back(type.dtype == DType::float32
                                                ? normal(random, type.shape, 1e-3)
                                                : random_codes(random, type.dtype, type.shape));
    if (type.dtype != DType::int32) continue;
    for (int32_t& offset : tensor.elements<int32_t>()) offset %= 10'000;
  }
  return arguments;
}

void assert_reference_bits(const Kernel& kernel, const Schedule& schedule,
                           const std::vector<Tensor>& arguments) {
  const Tensor expected = reference::evaluate(kernel.graph, arguments, reference::Mode::typed)[0];
  for (const Machine& machine : paths_here()) {
    const Code code = generate(kernel, lower(kernel, schedule), machine);
    ASSERT_TRUE(std::ranges::equal(launch(kernel, *code, arguments).bytes(), expected.bytes()))
        << describe(kernel) << " under " << to_string(schedule) << " on "
        << isa_name(machine.platform());
  }
}

TEST(ProductsOfBytes, HaveTheReferencesBitsOnEveryPathUnderAnySchedule) {
  Random random(0);
  int with_dots = 0;
  for (int turn = 0; turn < scaled(40); ++turn) {
    const int64_t groups = one_of<int64_t>(random, {1, 1, 1, 5});
    const Kernel kernel = product_of({.channels = groups == 1 ? between(random, 2, 40) : groups,
                                      .filters = groups == 1 ? between(random, 2, 70) : groups,
                                      .size = one_of<int64_t>(random, {1, 3}),
                                      .groups = groups,
                                      .input_zero = one_of<double>(random, {0, 77}),
                                      .output_zero = one_of<double>(random, {0, 129}),
                                      .has_residual = turn % 3 == 0});
    const auto small = [&](int most) { return static_cast<int>(between(random, 1, most)); };
    const StageSchedule tile{.lanes = one_of<int>(random, {1, 4, 8, 16, 16}),
                             .vectors = small(3),
                             .rows = small(5),
                             .unroll = small(4),
                             .along_terms = small(8) == 1,
                             .merge_rows = small(3) == 1,
                             .vectors_outer = small(2) == 1,
                             .prefetch = small(2) == 1};
    const Schedule schedule{{1, small(9), small(11), one_of<int64_t>(random, {7, 48, 96, 96})},
                            {tile},
                            small(10) == 1 ? 8 : 1};
    with_dots += resolve(stages_of(kernel), schedule).nests[0].terms_per_step > 1 ? 1 : 0;
    const std::vector<Tensor> arguments = arguments_for(random, kernel);
    ASSERT_NO_FATAL_FAILURE(assert_reference_bits(kernel, schedule, arguments));
  }
  EXPECT_GT(with_dots, scaled(10));
}

TEST(ProductsOfNibbles, HaveTheReferencesBitsOnEveryPathUnderAnySchedule) {
  Random random(0);
  int with_dots = 0;
  for (int turn = 0; turn < scaled(24); ++turn) {
    const Kernel kernel =
        product_of_nibbles(between(random, 2, 4), one_of<int64_t>(random, {8, 16, 32, 40, 64}),
                           between(random, 2, 70));
    const auto small = [&](int most) { return static_cast<int>(between(random, 1, most)); };
    const StageSchedule tile{.lanes = one_of<int>(random, {1, 4, 8, 16, 16}),
                             .vectors = small(2),
                             .rows = small(5),
                             .along_terms = small(8) == 1,
                             .vectors_outer = small(2) == 1,
                             .prefetch = small(2) == 1};
    const Schedule schedule{{small(11), one_of<int64_t>(random, {7, 32, 96, 96})},
                            {tile, tile},
                            small(10) == 1 ? 8 : 1};
    with_dots += resolve(stages_of(kernel), schedule).nests[0].terms_per_step > 1 ? 1 : 0;
    std::vector<Tensor> arguments = arguments_for(random, kernel);
    for (Tensor& argument : arguments) {
      if (argument.dtype() == DType::float32) argument = Tensor::filled(argument.type(), 0.5);
    }
    ASSERT_NO_FATAL_FAILURE(assert_reference_bits(kernel, schedule, arguments));
  }
  EXPECT_GT(with_dots, scaled(6));
}

}  // namespace
}  // namespace veritune::testing
