#include "check/model/inputs.h"

#include <algorithm>

namespace veritune {
namespace {

bool gives_integers_meaning(const Graph& model) {
  return std::ranges::any_of(model.nodes(), [&](const Node& node) {
    return node.controls() || (node.applies(ScalarOp::cast) && !is_integer(node.type.dtype) &&
                               is_integer(model[node.operands[0]].type.dtype));
  });
}

/// Token ids vary over a part of any vocabulary, and every other integer is 1, as a full mask is.
Ranges ranges_of_tokens(const Graph& model) {
  std::vector<bool> is_index(model.size());
  for (ValueId value = model.size(); value-- > 0;) {
    const Node& node = model[value];
    if (node.is<Gather>() && model.is_constant(node.operands[0])) is_index[node.operands[1]] = true;
    if (!is_index[value] || node.reduces() || node.is<Gather>()) continue;
    for (const ValueId operand : node.operands) is_index[operand] = true;
  }
  Ranges ranges;
  for (const ValueId input : model.inputs()) {
    ranges.emplace_back(is_index[input] ? 0 : 1, is_index[input] ? 31 : 1);
  }
  return ranges;
}

}  // namespace

std::vector<Ranges> ranges_to_try(const Graph& model) {
  const bool is_cautious = gives_integers_meaning(model);
  Ranges first;
  bool has_integers = false;
  for (const auto& [name, type] : input_signature(model)) {
    has_integers = has_integers || !is_float(type.dtype);
    const bool is_flag = type.dtype == DType::boolean || (is_cautious && size_of(type.dtype) >= 4);
    first.push_back(is_flag                      ? format::Range(0, 1)
                    : kind_of(type.dtype) == 'u' ? format::Range(0, 200)
                                                 : format::Range(-100, 100));
  }
  if (!has_integers) return {first};
  std::vector<Ranges> all{first, ranges_of_tokens(model), Ranges(first.size(), {1, 1}),
                          Ranges(first.size(), {0, 0})};
  // A lone integer may count trips, and it takes two to carry a state.
  Ranges counts = first;
  bool has_count = false;
  for (size_t i = 0; i < counts.size(); ++i) {
    const TensorType& type = model[model.inputs()[i]].type;
    if (!is_integer(type.dtype) || element_count(type.shape) != 1) continue;
    counts[i] = {2, 3};
    has_count = true;
  }
  if (has_count && graphs_in(model).size() > 1) all.insert(all.begin(), counts);
  return all;
}

}  // namespace veritune
