#include <map>

#include "optimize/passes/passes.h"
#include "optimize/passes/rewrite.h"
#include "support/overloaded.h"

namespace veritune {
namespace {

/// All that an operation consists of.
struct Parameters {
  std::string text = {};
  Access indices = {};

  auto operator<=>(const Parameters&) const = default;
};

Access as_indices(const Extents& extents) {
  return {extents.begin(), extents.end()};
}

/// Nothing for a weight, which is too large to compare, and for nodes that models do not repeat.
std::optional<Parameters> parameters_of(const Node& node) {
  using Found = std::optional<Parameters>;
  return match(
      node.operation,
      [](const Constant& it) -> Found {
        constexpr int64_t largest = 64;
        if (it.value.size() > largest) return std::nullopt;
        const auto* first = reinterpret_cast<const char*>(it.value.bytes().data());
        return Parameters{{first, first + it.value.bytes().size()}};
      },
      [](const Lengths& it) -> Found { return Parameters{"", as_indices(it.values)}; },
      [](const Elementwise& it) -> Found { return Parameters{std::string(name_of(it.op))}; },
      [](const Reshape&) -> Found { return Parameters(); },
      [](const View& it) -> Found { return Parameters{fmt::format("{}", it.fill), it.access}; },
      [](const Reduce& it) -> Found {
        Parameters all{std::string(name_of(it.combiner)), it.access};
        all.indices.insert(all.indices.end(), it.extents.begin(), it.extents.end());
        return all;
      },
      [](const Gather& it) -> Found { return Parameters{fmt::format("{}", it.axis)}; },
      [](const Prefix& it) -> Found {
        return Parameters{fmt::format("{} {}", name_of(it.combiner), it.axis)};
      },
      [](const Require& it) -> Found { return Parameters{it.message}; },
      [](const auto&) -> Found { return std::nullopt; });
}

}  // namespace

Graph merge_equal_nodes(const Graph& graph) {
  std::map<std::tuple<size_t, Parameters, std::vector<ValueId>, DType, Access>, Value> known;
  Rewriter rewriter(graph);
  return rewriter.run([&](ValueId old) {
    const Node& node = graph[old];
    const std::optional<Parameters> parameters = parameters_of(node);
    if (!parameters) return rewriter.copy(old);
    std::vector<ValueId> operands;
    for (const Value operand : rewriter.operands(old)) operands.push_back(operand.id);
    const auto [entry, is_new] = known.try_emplace(
        {node.operation.index(), *parameters, operands, node.type.dtype, as_indices(node.shape())});
    if (is_new) entry->second = rewriter.copy(old);
    return entry->second;
  });
}

}  // namespace veritune
