// Evaluates graphs plainly. It shares no code with lowering or code generation, which it judges.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace veritune::reference {

/// What depends on no input is evaluated as typed in every mode, as it is when it is folded.
enum class Mode : uint8_t {
  typed,  ///< rounds each primitive to its dtype: defines the semantics, and does all folding
  wide,   ///< holds float32 as float64 but honours explicit casts: judges accuracy
  /// Typed, but rounds each step of a sum, in blocks as kernels do: measures their rounding noise.
  blocked,
  /// The same, but term by term, the least accurate order: measures that of any other runtime.
  drifting,
};

/// A node that has just been evaluated. An Input has no operands, and a Result gets none.
struct Evaluated {
  const Graph& graph;  ///< the model, or a body in it
  ValueId value;
  std::span<const Tensor> operands;
  const Tensor& result;

  const Node& node() const { return graph[value]; }
};

/// Sees each node's result, and returns what later nodes get in its place.
using Interception = std::function<Tensor(const Evaluated&)>;

/// Whether plain arithmetic may overwrite an operand that nothing else needs. An interception then
/// finds an empty tensor in its place. Division, roots, powers and logarithms never do.
/// With no interception, it always may.
enum class InPlace : bool { no, yes };

/// The graph's outputs, in order, for its inputs, in order. Throws InputError if a Require fails.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, Mode mode,
                             const Interception& intercept = nullptr,
                             InPlace in_place = InPlace::no);

/// How many nodes of its loops another run on these inputs may evaluate. It takes a typed run to
/// tell, if the graph has loops.
int64_t step_allowance(const Graph& graph, std::span<const Tensor> inputs);

/// For a run that rounds otherwise than the typed one, and so may put an index out of range, or
/// keep a loop from ending within `most_steps`. It then gives nothing.
std::optional<std::vector<Tensor>> evaluate_within(int64_t most_steps, const Graph& graph,
                                                   std::span<const Tensor> inputs, Mode mode,
                                                   const Interception& intercept);

/// The typed result of one value, which depends on no input but through what is `known`.
Tensor evaluate_value(const Graph& graph, ValueId value,
                      const std::map<ValueId, Tensor>& known = {});

/// One node other than an Input, a Repeat or a Result, on operands that were evaluated in the same
/// mode.
Tensor evaluate_node(const Node& node, std::span<const Tensor> operands, Mode mode);

/// A tensor as the mode holds it.
Tensor held_in(Mode mode, const Tensor& tensor);

}  // namespace veritune::reference
