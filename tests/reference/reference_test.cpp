#include "reference/reference.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "helpers/models.h"
#include "reference/matrices.h"

namespace veritune::testing {
namespace {

using reference::Mode;
using ::testing::ElementsAre;
using ::testing::IsNan;

template <class Number>
std::vector<Number> folded(Value value) {
  const Tensor tensor = reference::evaluate_value(value.builder->graph, value.id, {});
  return {tensor.elements<Number>().begin(), tensor.elements<Number>().end()};
}

template <class Number>
Value list(Net& net, const std::vector<Number>& numbers) {
  return net.builder.constant(Tensor::of({std::ssize(numbers)}, numbers));
}

TEST(Reference, MatricesOfAnySizeAreAddedInOrder) {
  Random random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const int64_t rows = between(random, 1, 9);
    const int64_t columns = between(random, 1, 70);
    const int64_t terms = between(random, 1, 20);
    const bool is_transposed = trial % 2 == 1;
    const std::vector left = values(normal(random, {rows, terms}));
    const std::vector right = values(normal(random, {terms, columns}));
    std::vector<float> expected(rows * columns);
    for (int64_t i = 0; i < rows * columns; ++i) {
      for (int64_t term = 0; term < terms; ++term) {
        const int64_t at =
            is_transposed ? i % columns * terms + term : term * columns + i % columns;
        expected[i] += left[i / columns * terms + term] * right[at];
      }
    }
    std::vector<float> actual(rows * columns, NAN);
    reference::multiply_matrices<float>(
        {left.data(), right.data(), actual.data(), rows, columns, terms, terms, is_transposed});
    ASSERT_EQ(actual, expected) << trial;
  }
}

TEST(Reference, IntegersWrapAndDivisionIsTotal) {
  constexpr int32_t least = std::numeric_limits<int32_t>::min();
  constexpr int32_t most = std::numeric_limits<int32_t>::max();
  Net net;
  EXPECT_THAT(folded<int32_t>(list<int32_t>(net, {most}) + 1), ElementsAre(least));
  EXPECT_THAT(folded<int32_t>(list<int32_t>(net, {-7, 5, least}) / list<int32_t>(net, {2, 0, -1})),
              ElementsAre(-3, 0, least));
  EXPECT_THAT(folded<int32_t>(cast(list<float>(net, {-2.9F, NAN, 3e9F, -INFINITY}), DType::int32)),
              ElementsAre(-2, 0, most, least));
}

TEST(Reference, MaxAndMinPropagateNan) {
  Net net;
  const Value a = list<float>(net, {NAN, 1, 2});
  const Value b = list<float>(net, {0, NAN, 3});
  EXPECT_THAT(folded<float>(max(a, b)), ElementsAre(IsNan(), IsNan(), 3));
  EXPECT_THAT(folded<float>(min(a, b)), ElementsAre(IsNan(), IsNan(), 2));
  EXPECT_THAT(folded<float>(reduce(ScalarOp::max, b, {0})), ElementsAre(IsNan()));
}

TEST(Reference, TypedModeRoundsEachStepAndWideModeOnlyCasts) {
  Net net;
  const Value x = net.input({1});
  const Value rounded = net.builder.add(Elementwise{ScalarOp::cast}, {x + 0x1p24}, x.node().type);
  const Graph graph = net.finish({x + 0x1p24 + -0x1p24, rounded + -0x1p24});
  const std::vector one{Tensor::of<float>({1}, {1})};
  EXPECT_EQ(evaluate(graph, one, Mode::typed)[0].at(0), 0);
  EXPECT_EQ(evaluate(graph, one, Mode::wide)[0].at(0), 1);
  EXPECT_EQ(evaluate(graph, one, Mode::wide)[1].at(0), 0);
}

TEST(Reference, ALongSumIsRoundedOnceWhenFolded) {
  Net net;
  const Value tenths = net.builder.constant(Tensor::filled({DType::float32, {1 << 20}}, 0.1));
  EXPECT_THAT(folded<float>(reduce(ScalarOp::add, tenths, {0})), ElementsAre(0.1F * (1 << 20)));
}

TEST(Reference, EachPrimitiveTreatsPaddingItsOwnWay) {
  Net net;
  const Value x = list<float>(net, {-1, -2, -3});
  const Affine tap = Affine::variable(1);
  const Access window{Affine::variable(0) + tap - 1};
  const TensorType type = x.node().type;
  EXPECT_THAT(folded<float>(view(x, {3}, {Affine::variable(0) * 2 - 2}, 9)),
              ElementsAre(9, -1, -3));
  EXPECT_THAT(folded<float>(net.builder.add(Reduce{ScalarOp::max, {2}, window}, {x}, type)),
              ElementsAre(-1, -1, -2));
  EXPECT_THAT(folded<float>(net.builder.add(Contraction{{2}, window, {tap}},
                                            {x, list<float>(net, {INFINITY, 1})}, type)),
              ElementsAre(IsNan(), -INFINITY, -INFINITY));
}

TEST(Reference, ContractionsEqualTheirDefinition) {
  Random random(5);
  for (int round = 0; round < 200; ++round) {
    const Shape shape{between(random, 1, 3), between(random, 1, 17), between(random, 1, 4)};
    const Shape terms{between(random, 1, 3), between(random, 1, 18)};
    const auto index = [&] {
      return Affine::variable(between(random, 0, 4)) * between(random, -1, 2) +
             Affine::variable(between(random, 0, 4)) + between(random, -1, 1);
    };
    const Contraction product{terms, {index(), index()}, {index(), index()}};
    const std::vector operands{reference::held_in(Mode::wide, normal(random, {5, 19})),
                               reference::held_in(Mode::wide, normal(random, {18, 4}))};
    const Tensor expected = Tensor::filled({DType::float64, shape}, 0);
    Shape at(5);
    const auto read = [&](const Tensor& tensor, const Access& access) {
      const int64_t row = access[0].evaluate(at);
      const int64_t column = access[1].evaluate(at);
      const Shape& own = tensor.shape();
      return row < 0 || row >= own[0] || column < 0 || column >= own[1]
                 ? 0
                 : tensor.at(row * own[1] + column);
    };
    do {
      expected.elements<double>()[(at[0] * shape[1] + at[1]) * shape[2] + at[2]] +=
          read(operands[0], product.left) * read(operands[1], product.right);
    } while (advance(at, Shape(concatenate(shape, terms))));
    const Tensor actual =
        evaluate_node({product, {}, {DType::float32, shape}}, operands, Mode::wide);
    EXPECT_LT(relative_distance(actual, expected), 1e-14) << "round " << round;
  }
}

}  // namespace
}  // namespace veritune::testing
