#include "graph/text.h"

#include <gmock/gmock.h>

#include <cmath>

#include "helpers/models.h"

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

TEST(GraphText, AcceptsCommentsLabelsAndAnyLineEnds) {
  const Graph graph = parse_graph(
      "\xef\xbb\xbf# squares\r\nveritune graph 1\r\n\r\n%x: float32[2] = input\r\n"
      "\t%y : float32[ 2 ] = mul %x,%x  # here\routput \"y\" = %y");
  EXPECT_EQ(graph[graph.inputs()[0]].name, "x");
  EXPECT_TRUE(graph[graph.outputs()[0].value].applies(Function::mul));
}

TEST(GraphText, ErrorsNameTheLineAndTheCause) {
  const std::map<std::string, std::string> causes{
      {"%y: float32[2] = add %x, %z", "%z is used before it is defined"},
      {"%y: float32[3] = neg %x", "the result has its operands' shape"},
      {"%y: float32[2] = add %x", "has 2 operands"},
      {"%y: int32[2] = neg %x", "the result's dtype"},
      {"%y: float32[2] = view %x[r0]", "the node's own axes"},
      {"%y: float32[2] = view %x[i0, i0]", "each dimension has one index"},
      {"%y: float32[2] = view %x[4000000000*i0]", "below 2^31"},
      {"%y: float32[] = reduce mul %x[r0] over [2]", "add, max or min"},
      {"%y: float32[3] = concat %x, %x axis 0", "fill the result"},
      {"%y: float32[2] = constant [1]", "cannot hold 1 numbers"},
      {"%x: float32[2] = neg %x", "defined twice"},
      {"%y: float32[2] = tanh %x", "\"tanh\" is not an operation"},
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
