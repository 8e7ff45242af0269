#include <set>

#include "optimize/passes.h"
#include "optimize/rewrite.h"

namespace veritune {
namespace {

Value copy_of(Value value) {
  return view(value, value.shape(), identity_access(value.rank()));
}

bool has_storage_elsewhere(const Node& node) {
  return node.is<Input>() || node.is<Constant>() || node.is<Repeat>();
}

}  // namespace

Graph insert_copies(const Graph& graph) {
  const std::vector<std::vector<ValueId>> users = users_of(graph);
  const std::vector<bool> is_output = output_flags(graph);
  Rewriter rewriter(graph);

  const auto separate_parts = [&](ValueId old) {
    if (!graph[old].is<Concat>()) return rewriter.copy(old);
    std::vector<Value> parts;
    for (const ValueId part : graph[old].operands) {
      const Node& node = graph[part];
      const bool is_shared = users[part].size() > 1 || is_output[part] || node.is<Reshape>() ||
                             node.is<Concat>() || node.is<Result>() || has_storage_elsewhere(node);
      parts.push_back(is_shared ? copy_of(rewriter[part]) : rewriter[part]);
    }
    return concat(parts, graph[old].as<Concat>()->axis);
  };

  std::set<ValueId> claimed;
  const auto separate_output = [&](ValueId old) {
    if (element_count(graph[old].shape()) == 0) return rewriter[old];
    const ValueId storage = storage_of(graph, old);
    const bool is_shared = has_storage_elsewhere(graph[storage]) || !claimed.insert(storage).second;
    return is_shared ? copy_of(rewriter[old]) : rewriter[old];
  };
  return rewriter.run(separate_parts, separate_output);
}

}  // namespace veritune
