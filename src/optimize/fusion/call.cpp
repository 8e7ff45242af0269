#include "optimize/fusion/call.h"

#include <map>

#include "support/os/parallel.h"

namespace veritune {

Graph splice_rewrites(const Graph& graph, std::vector<Call>& calls) {
  struct Splice {
    const Rewrite* rewrite = nullptr;
    Constant weights;
    std::vector<ValueId> numbers;
  };
  std::map<ValueId, Splice> splices;
  std::vector<Splice*> all;
  for (const Call& call : calls) {
    if (!call.rewrite || splices.contains(call.rewrite->replaced)) continue;
    all.push_back(&splices[call.rewrite->replaced]);
    all.back()->rewrite = call.rewrite.get();
  }
  if (splices.empty()) return graph;
  parallel_for(all.size(), [&](size_t i) {
    if (all[i]->rewrite->weights) all[i]->weights = all[i]->rewrite->weights();
  });

  Graph spliced;
  std::vector<ValueId> numbers;
  const auto add = [&](Node node, const std::vector<ValueId>& known) {
    for (ValueId& operand : node.operands) operand = known[operand];
    return spliced.add(std::move(node));
  };
  for (ValueId value = 0; value < graph.size(); ++value) {
    const auto found = splices.find(value);
    if (found == splices.end()) {
      numbers.push_back(add(graph[value], numbers));
      continue;
    }
    auto& [rewrite, weights, own] = found->second;
    auto source = rewrite->sources.begin();
    for (const Node& node : rewrite->graph.nodes()) {
      if (own.empty() && rewrite->weights) {
        own.push_back(spliced.add({weights, {}, node.type}));
      } else {
        own.push_back(node.is<Input>() ? numbers[*source++] : add(node, own));
      }
    }
    numbers.push_back(own[rewrite->graph.outputs()[0].value]);
  }
  for (const auto& [name, value] : graph.outputs()) spliced.add_output(name, numbers[value]);

  for (Call& call : calls) {
    if (call.body > 0) continue;
    const auto& known = call.rewrite ? splices.at(call.rewrite->replaced).numbers : numbers;
    for (ValueId& argument : call.arguments) argument = known[argument];
    call.result = known[call.result];
    if (call.condition) call.condition = known[*call.condition];
    call.rewrite = nullptr;
  }
  return spliced;
}

}  // namespace veritune
