#include "check/inputs.h"

#include <algorithm>

namespace veritune {
namespace {

probe::Recipe integers_in(const format::Range& range, uint64_t seed) {
  // A recipe's integers leave out zero, which its background brings back.
  const bool has_zero = range.low() <= 0;
  const auto count = static_cast<float>(range.high() - range.low() + 1);
  return {seed, range.low(), std::max(range.high(), 1), 0, has_zero ? 1 - 1 / count : 1};
}

std::vector<Tensor> from_recipe(const Signature& inputs, const Ranges& ranges,
                                probe::Recipe floats) {
  std::vector<Tensor> tensors;
  for (const Port& port : inputs) {
    floats.seed += uint64_t{1} << 40;
    const probe::Recipe recipe =
        is_float(port.type.dtype) ? floats : integers_in(ranges.at(tensors.size()), floats.seed);
    const Tensor& tensor = tensors.emplace_back(port.type);
    probe::generate(recipe, tensor.dtype(), tensor.size(), probe::Packing::none(tensor.size()),
                    tensor.bytes());
  }
  return tensors;
}

bool gives_integers_meaning(const Graph& model) {
  return std::ranges::any_of(model.nodes(), [&](const Node& node) {
    return node.controls() || (node.applies(Function::cast) && !is_integer(node.type.dtype) &&
                               is_integer(model[node.operands[0]].type.dtype));
  });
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
  std::vector<Ranges> all{first, Ranges(first.size(), {1, 1}), Ranges(first.size(), {0, 0})};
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

std::vector<Tensor> generated_inputs(const Signature& inputs, const Ranges& ranges) {
  return from_recipe(inputs, ranges, {1, -(1 << 22), 1 << 22, -21});
}

std::vector<Tensor> other_inputs(const Signature& inputs, const Ranges& ranges) {
  return from_recipe(inputs, ranges, {2, 1, 1 << 22, -20});
}

NamedTensors generated_inputs_by_name(const format::ModelT& model) {
  const Signature inputs = format::to_signature(model.inputs);
  NamedTensors named;
  for (const Tensor& tensor : generated_inputs(inputs, model.answer->ranges)) {
    named.emplace(inputs[named.size()].name, tensor);
  }
  return named;
}

}  // namespace veritune
