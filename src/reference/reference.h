// Evaluates graphs plainly. It shares no code with lowering or code generation, which it judges.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace veritune::reference {

enum class Mode : uint8_t {
  typed,  ///< rounds each primitive to its dtype: defines the semantics, and does all folding
  wide,   ///< holds every float as float64 but honours explicit casts: judges accuracy
  /// Typed, but adds long sums term by term, the least accurate order: measures rounding noise.
  drifting,
};

/// Sees each node's result, and returns what later nodes get in its place.
using Interception = std::function<Tensor(const Node&, const Tensor&)>;

/// The graph's outputs, in order, for its inputs, in order.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, Mode mode,
                             const Interception& intercept = nullptr);

/// The typed result of a value that depends on no input; nothing if it depends on one.
std::optional<Tensor> evaluate_constant(const Graph& graph, ValueId value);

/// One node other than an Input, on operands that were evaluated in the same mode.
Tensor evaluate_node(const Node& node, std::span<const Tensor> operands, Mode mode);

/// A tensor as the mode holds it.
Tensor held_in(Mode mode, const Tensor& tensor);

}  // namespace veritune::reference
