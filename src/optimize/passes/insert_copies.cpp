#include <set>

#include "optimize/passes/passes.h"
#include "optimize/passes/rewrite.h"

namespace veritune {
namespace {

Value copy_of(Value value) {
  return view(value, value.shape(), identity_access(value.rank()));
}

bool has_storage_elsewhere(const Node& node) {
  return node.is<Input>() || node.is<Constant>() || node.is<Repeat>() || node.is<Lengths>();
}

}  // namespace

Graph insert_copies(const Graph& graph) {
  Rewriter rewriter(graph);
  const auto separate_parts = [&](ValueId old) {
    if (!graph[old].is<Concat>()) return rewriter.copy(old);
    const Extents& shape = graph[old].shape();
    const auto axis = static_cast<ptrdiff_t>(graph[old].as<Concat>()->axis);
    const bool has_gaps =
        !surely_at_most(element_count(Extents(shape.begin(), shape.begin() + axis)), 1);
    std::vector<Value> parts;
    for (const ValueId part : graph[old].operands) {
      // A slice with no gaps can be written in any shape.
      const bool is_reshaped = graph[part].is<Reshape>() && !has_gaps && rewriter.is_private(part);
      const ValueId written = is_reshaped ? graph[part].operands[0] : part;
      const Node& node = graph[written];
      const bool needs_copy = !rewriter.is_private(written) || node.is<Reshape>() ||
                              node.is<Concat>() || node.is<Result>() || has_storage_elsewhere(node);
      parts.push_back(needs_copy ? copy_of(rewriter[part]) : rewriter[part]);
    }
    return concat(parts, graph[old].as<Concat>()->axis);
  };

  std::set<ValueId> claimed;
  const auto separate_output = [&](ValueId old) {
    if (element_count(graph[old].shape()).is(0)) return rewriter[old];
    const ValueId storage = storage_of(graph, old);
    const bool is_taken = has_storage_elsewhere(graph[storage]) || !claimed.insert(storage).second;
    return is_taken ? copy_of(rewriter[old]) : rewriter[old];
  };
  return rewriter.run(separate_parts, separate_output);
}

Graph extend_in_place(const Graph& graph) {
  std::set<ValueId> outputs;
  for (const Output& output : graph.outputs()) outputs.insert(storage_of(graph, output.value));
  std::set<ValueId> claimed;
  Rewriter rewriter(graph);
  return rewriter.run([&](ValueId old) {
    const Node& node = graph[old];
    if (!node.is<Concat>() || !outputs.contains(old)) return rewriter.copy(old);
    Values parts = rewriter.operands(old);
    const Node first = parts[0].node();
    if (!first.is<View>() || parts[0].operand(0).shape() != first.shape() ||
        first.as<View>()->access != identity_access(first.shape().size())) {
      return rewriter.copy(old);
    }
    parts[0] = parts[0].operand(0);
    const Value direct = concat(parts, node.as<Concat>()->axis);
    const std::optional<ValueId> input = extended_input(rewriter.builder().graph, direct.id);
    return input && claimed.insert(*input).second ? direct : rewriter.copy(old);
  });
}

}  // namespace veritune
