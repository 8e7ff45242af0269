#include "tensor/extent.h"

#include <gtest/gtest.h>

#include "graph/text/text.h"
#include "helpers/models.h"

namespace veritune::testing {
namespace {

constexpr Symbol symbol_n{0, 1, 40, 7};
constexpr Symbol symbol_m{1, 3, 9, 4};

/// An extent, and the same arithmetic on plain numbers.
struct Expression {
  Extent extent;
  std::function<int64_t(int64_t n, int64_t m)> plain;
};

Expression random_expression(Random& random, int depth) {
  const int64_t number = between(random, -9, 9);
  switch (between(random, 0, depth == 0 ? 2 : 7)) {
    case 0: return {number, [=](int64_t, int64_t) { return number; }};
    case 1: return {Extent(symbol_n), [](int64_t n, int64_t) { return n; }};
    case 2: return {Extent(symbol_m), [](int64_t, int64_t m) { return m; }};
    default: break;
  }
  const Expression a = random_expression(random, depth - 1);
  const Expression b = random_expression(random, depth - 1);
  const int64_t by = 1 + std::abs(number);
  switch (between(random, 0, 4)) {
    case 0: return {a.extent + b.extent, [=](auto... x) { return a.plain(x...) + b.plain(x...); }};
    case 1: return {a.extent - b.extent, [=](auto... x) { return a.plain(x...) - b.plain(x...); }};
    case 2: return {a.extent * b.extent, [=](auto... x) { return a.plain(x...) * b.plain(x...); }};
    case 3: return {ceil_div(a.extent, by), [=](auto... x) { return ceil_div(a.plain(x...), by); }};
    default:
      return {floor_div(a.extent, by), [=](auto... x) { return floor_div(a.plain(x...), by); }};
  }
}

TEST(Extent, ComputesAsIntegersDoAndStaysWithinItsBounds) {
  Random random(1);
  for (int i = 0; i < scaled(2000); ++i) {
    const auto [extent, plain] = random_expression(random, 3);
    const auto [other, other_plain] = random_expression(random, 2);
    const bool is_at_most = surely_at_most(extent, other);
    const std::optional<Extent> quotient = exact_quotient(extent, other);
    for (Shape at{0, 0}; advance(at, {41, 10});) {
      if (at[0] < symbol_n.low || at[1] < symbol_m.low) continue;
      const int64_t value = plain(at[0], at[1]);
      ASSERT_EQ(extent.evaluate(at), value) << to_string(extent);
      ASSERT_TRUE(extent.bounds().low <= value && value <= extent.bounds().high)
          << to_string(extent);
      ASSERT_TRUE(!is_at_most || value <= other_plain(at[0], at[1])) << to_string(extent - other);
      ASSERT_TRUE(!quotient || quotient->evaluate(at) * other_plain(at[0], at[1]) == value);
    }
  }
}

TEST(Extent, DecidesWhatWindowsAndReshapesAsk) {
  const Extent n(symbol_n);
  const Extent m(symbol_m);
  EXPECT_TRUE(floor_div(n, 2) * 2 <= n);
  EXPECT_TRUE(n * m - n > 0);
  EXPECT_TRUE(ceil_div(ceil_div(n, 2), 2).is(ceil_div(n, 4)));
  EXPECT_TRUE(((n * n * 2 + n - 1) / (n * 2 - 1)).is(n + 1));
}

TEST(Extent, ThrowsRatherThanGuess) {
  const Extent n(symbol_n);
  EXPECT_THROW(static_cast<void>(n == 1), Undecided);
  EXPECT_THROW(static_cast<void>(n < Extent(symbol_m)), Undecided);
  EXPECT_THROW(static_cast<void>(int64_t{n}), Undecided);
  EXPECT_FALSE(n == 41);
}

TEST(Extent, ReadsBackFromTheTextForm) {
  Random random(2);
  for (int i = 0; i < scaled(200); ++i) {
    const Extents values{random_expression(random, 3).extent, Extent(symbol_n)};
    Graph graph;
    graph.add_output("y", graph.add({Lengths{values}, {}, {DType::int64, {2}}}));
    ASSERT_TRUE(parse_graph(print_graph(graph))[0].as<Lengths>()->values == values);
  }
}

}  // namespace
}  // namespace veritune::testing
