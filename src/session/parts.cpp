#include "session/parts.h"

#include <algorithm>
#include <map>

namespace veritune {
namespace {

/// Names the values that pass between parts by their ONNX nodes, as every import repeats them. A
/// tensor's own name would not do, since a later import may be the first to give it.
std::vector<std::string> names_in(const Graph& graph) {
  std::vector<std::string> names;
  std::set<std::string> inputs;
  for (const ValueId input : graph.inputs()) inputs.insert(graph[input].name);
  std::map<std::string, size_t> counts;
  for (const Node& node : graph.nodes()) {
    std::string origin = node.origin;
    std::ranges::replace(origin, '"', '\'');
    std::string name = fmt::format("value {} of {}", ++counts[origin], origin);
    while (inputs.contains(name)) name.insert(0, "_");
    names.push_back(node.is<Input>() ? node.name : name);
  }
  return names;
}

}  // namespace

Part next_part(const Imported& imported, const std::set<std::string>& known, bool is_first) {
  const Graph& whole = imported.graph;
  if (is_first && !imported.needed_value) return {whole, ""};
  const std::vector<std::string> names = names_in(whole);
  std::vector<bool> is_given(whole.size());
  bool is_past = false;
  for (ValueId value = whole.size(); value-- > 0;) {
    const Node& node = whole[value];
    const bool is_known = node.is<Input>() || known.contains(names[value]);
    is_past = is_past || (is_known && !node.is<Input>());  // the seed may come late
    // An earlier part has met the earlier requirements. A Result needs its loop, not just the
    // count.
    is_given[value] = node.is<Require>() ? is_past : is_known && !node.is<Repeat>();
  }

  Part part{{}, imported.needed_value ? names[*imported.needed_value] : ""};
  std::vector<Output> outputs = whole.outputs();
  const bool computes = !imported.needed_value || !is_given[*imported.needed_value];
  if (imported.needed_value && computes) {
    std::set<ValueId> wanted(imported.live.begin(), imported.live.end());
    std::erase_if(
        wanted, [&](ValueId value) { return is_given[value] || !whole.depends_on_inputs(value); });
    wanted.insert(*imported.needed_value);
    for (const ValueId value : wanted) outputs.push_back({names[value], value});
  }
  std::vector<ValueId> values;
  for (const Output& output : outputs) values.push_back(output.value);
  const std::vector<bool> needed =
      needed_for(whole, values, [&](ValueId value) { return is_given[value] || !computes; });

  std::vector<ValueId> renumbered(whole.size());
  for (ValueId value = 0; value < whole.size(); ++value) {
    if (!needed[value] && !(is_first && whole[value].is<Input>())) continue;
    Node node = is_given[value] ? Node{Input{}, {}, whole[value].type, names[value]} : whole[value];
    for (ValueId& operand : node.operands) operand = renumbered[operand];
    renumbered[value] = part.graph.add(std::move(node));
  }
  for (const auto& [name, value] : outputs) part.graph.add_output(name, renumbered[value]);
  return part;
}

}  // namespace veritune
