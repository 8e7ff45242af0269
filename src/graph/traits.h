// What rounding can do to a node's result.
#pragma once

#include "graph/graph.h"

namespace veritune {

/// Whether the slightest change of a float operand can change the result by much.
bool is_discontinuous(const Graph& graph, const Node& node);

/// What a node combines its terms with, if it has any.
std::optional<ScalarOp> combiner_of(const Node& node);

/// Whether it adds or multiplies floats in an order that is not defined.
bool accumulates(const Node& node);

/// Whether two right results can differ, on the same operands.
bool is_inexact(const Node& node);

/// Whether it is a tensor less its maximum along some axes, as in Softmax. No element is then
/// positive, however anything was rounded.
bool subtracts_maximum(const Graph& graph, const Node& node);

}  // namespace veritune
