#include "graph/text/text.h"

#include <gmock/gmock.h>

#include <cmath>

#include "graph/control.h"
#include "graph/indexing.h"
#include "helpers/models.h"
#include "reference/reference.h"

namespace veritune::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(GraphText, ParsesBackToTheSameGraph) {
  Net net;
  const Value x = net.builder.input("a \"b\"\n#\\", {DType::float32, {2, 3}});
  const Value odd = net.builder.constant(Tensor::of<float>({3}, {NAN, -INFINITY, 0.1F}));
  const Value padded =
      view(x, {4, 3}, {Affine(2) - Affine::variable(0), Affine::variable(1)}, -INFINITY);
  for (const Graph& graph : {small_mobilenet(), net.finish({concat({x + odd, padded}, 0)})}) {
    const std::string text = print_graph(graph);
    EXPECT_EQ(print_graph(parse_graph(text)), text);
    EXPECT_EQ(digest_of(parse_graph(text)), digest_of(graph));
  }
}

TEST(GraphText, KeepsLoopsIndexingAndRequirements) {
  Net net;
  const Value x = net.input({3, 4});
  const Value given = net.builder.input("positions", {DType::int32, {3, 4}});
  const Value positions = checked_indices(given, 4);
  const Value sorted = gather_along(x, 1, argsort(x, 1, true));
  const Value placed =
      scatter_along(scatter_along(x, 1, positions, sorted), 1, positions, x, ScalarOp::max);
  const Values sums =
      repeat(net.builder, 3, {pick(x, 0, 0)}, [&](Value trip, const Values& states) {
        const Value row = prefix(ScalarOp::mul, row_of(placed, trip), 0);
        return branch(
            less(trip, 1), [&] { return Values{row, states[0]}; },
            [&] { return Values{states[0] + row, row}; });
      });
  const Graph graph = net.finish(sums);
  const std::string text = print_graph(graph);
  const Graph parsed = parse_graph(text);
  EXPECT_EQ(print_graph(parsed), text);
  EXPECT_EQ(graphs_in(parsed).size(), 4);

  const auto stack_of = [](const Graph& which, int32_t position) {
    Random random(1);
    const std::vector inputs{normal(random, {3, 4}),
                             Tensor::filled({DType::int32, {3, 4}}, position)};
    return values(reference::evaluate(which, inputs, reference::Mode::typed)[1]);
  };
  EXPECT_EQ(stack_of(parsed, -2), stack_of(graph, -2));
  EXPECT_THAT([&] { stack_of(parsed, 4); },
              ThrowsMessage<InputError>(HasSubstr("index 4 is out of range")));
}

TEST(GraphText, AcceptsCommentsLabelsAndAnyLineEnds) {
  const Graph graph = parse_graph(
      "\xef\xbb\xbf# squares\r\nveritune graph 1\r\n\r\n%x: float32[2] = input\r\n"
      "\t%y : float32[ 2 ] = mul %x,%x  # here\routput \"y\" = %y");
  EXPECT_EQ(graph[graph.inputs()[0]].name, "x");
  EXPECT_TRUE(graph[graph.outputs()[0].value].applies(ScalarOp::mul));
}

TEST(GraphText, ErrorsNameTheLineAndTheCause) {
  const std::map<std::string, std::string> causes{
      {"%y: float32[2] = add %x, %z", "%z is used before it is defined"},
      {"%y: float32[3] = neg %x", "the result has its operands' shape"},
      {"%y: float32[2] = add %x", "has 2 operands"},
      {"%y: int32[2] = neg %x", "the result has its operands' dtype"},
      {"%y: float32[2] = view %x[r0]", "the node's own axes"},
      {"%y: float32[2] = view %x[i0, i0]", "each dimension has one index"},
      {"%y: float32[2] = view %x[4000000000*i0]", "below 2^31"},
      {"%y: float32[] = reduce sub %x[r0] over [2]", "add, mul, max or min"},
      {"%y: float32[3] = concat %x, %x axis 0", "fill the result"},
      {"%y: float32[2] = constant [1]", "cannot hold 1 numbers"},
      {"%x: float32[2] = neg %x", "defined twice"},
      {"%y: float32[2] = frob %x", "\"frob\" is not an operation"},
  };
  for (const auto& [line, cause] : causes) {
    const std::string text = "veritune graph 1\n%x: float32[2] = input\n" + line;
    EXPECT_THAT([&] { parse_graph(text); },
                ThrowsMessage<InputError>(AllOf(HasSubstr("line 3"), HasSubstr(cause))));
  }
}

TEST(GraphText, DamageGivesAnErrorOrAValidGraph) {
  const std::string whole = print_graph(last_kernel(small_mobilenet()).graph);
  Random random(3);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string text = whole;
    text[between(random, 0, std::ssize(text) - 1)] =
        whole[between(random, 0, std::ssize(text) - 1)];
    try {
      const std::string printed = print_graph(parse_graph(text));
      EXPECT_EQ(print_graph(parse_graph(printed)), printed);
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace veritune::testing
