// The exponential of a row less its maximum has shorter code than others do.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "codegen/codegen.h"
#include "graph/traits.h"
#include "helpers/machines.h"
#include "helpers/models.h"
#include "helpers/running.h"
#include "lower/lower.h"

namespace veritune::testing {
namespace {

Tensor exponentials(const Tensor& x, bool of_difference, Isa isa) {
  Builder builder;
  const Value row = builder.input("x", x.type());
  const Value result = exp(of_difference ? row - reduce(ScalarOp::max, row, {0}) : row);
  builder.graph.add_output("y", result.id);
  const Kernel kernel{builder.graph, {false}, result.shape()};
  const StageSchedule tile{traits_of(isa).lanes};
  format::CodeT code;
  const loop::Function function =
      lower(kernel, {x.shape(), std::vector(of_difference ? 2 : 1, tile)}).function;
  code.library = codegen::build_library(function, {isa});
  code.tasks = 1;
  code.scratch = 1024;
  code.packings = {format::make<format::PackingT>(x.shape(), Shape{1})};
  return launch(kernel, code, {x});
}

TEST(ShiftedExponentials, HaveTheBitsOfAnyOthers) {
  std::vector<double> numbers{0, -0.0, -1e-30, -1e4, -1e30, -INFINITY};
  for (int step = 0; step < 30'000; ++step) numbers.push_back(step * -0.0263);
  const Shape shape{std::ssize(numbers)};
  const Tensor narrow = Tensor::of(shape, std::vector<float>(numbers.begin(), numbers.end()));
  for (const Isa isa : {Isa::sse2, Isa::avx2, Isa::avx512, Isa::neon}) {
    if (!host_supports(isa)) continue;
    for (const Tensor& x : {narrow, Tensor::of(shape, numbers)}) {
      const Tensor actual = exponentials(x, true, isa);
      EXPECT_TRUE(std::ranges::equal(actual.bytes(), exponentials(x, false, isa).bytes()));
      EXPECT_EQ(actual.at(0), 1);
      EXPECT_EQ(actual.at(5), 0);
    }
  }
}

TEST(ShiftedExponentials, NeedTheMaximumOfTheirOwnRow) {
  Net net;
  const Value x = net.input({4, 4});
  const auto is_bounded = [&](Value maximum) {
    return subtracts_maximum(net.builder.graph, (x - maximum).node());
  };
  const auto axis = [](size_t number) { return Affine::variable(number); };
  EXPECT_TRUE(is_bounded(reduce(ScalarOp::max, x, {1})));
  EXPECT_TRUE(is_bounded(reduce(ScalarOp::max, x, {0, 1})));
  EXPECT_FALSE(is_bounded(reduce(ScalarOp::min, x, {1})));
  EXPECT_FALSE(is_bounded(reduce(ScalarOp::max, net.input({4, 4}), {1})));
  // A column's, the diagonal's, the first row's, and that of a part of the row.
  EXPECT_FALSE(is_bounded(reduce({ScalarOp::max, {4}, {axis(2), axis(0)}}, x, {4, 1})));
  EXPECT_FALSE(is_bounded(reduce({ScalarOp::max, {4}, {axis(2), axis(2)}}, x, {1, 1})));
  EXPECT_FALSE(is_bounded(reduce({ScalarOp::max, {4}, {axis(0), axis(2)}}, x, {1, 1})));
  EXPECT_FALSE(is_bounded(reduce({ScalarOp::max, {3}, {axis(0), axis(2)}}, x, {4, 1})));
  EXPECT_FALSE(is_bounded(reduce({ScalarOp::max, {4, 2}, {axis(0), axis(2)}}, x, {4, 1})));
}

}  // namespace
}  // namespace veritune::testing
