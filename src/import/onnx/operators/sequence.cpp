// Sequences and optionals. They exist only during the import, as lists of values.
#include <algorithm>
#include <numeric>

#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"

namespace veritune::onnx {
namespace {

constexpr int64_t longest_sequence = 4096;
/// Picking from a longer sequence at run time would copy too much.
constexpr size_t most_stacked = 64;

void require_short(int64_t length) {
  if (length > longest_sequence) {
    throw UnsupportedError("a sequence has {} tensors, and the limit is {}", length,
                           longest_sequence);
  }
}

Values items_of(OnnxNode& node) {
  const Object object = node.object(0);
  if (!std::holds_alternative<Sequence>(object)) throw InputError("its input is not a sequence");
  return tensors_in(object);
}

Results sequence_of(const Values& items) {
  require_short(std::ssize(items));
  for (const Value item : items) expect_dtype(item, items.front().dtype());
  return {Object(Sequence{items})};
}

/// Where the input at `input` points, or `last` if there is none.
Values::iterator place_in(Values& items, OnnxNode& node, size_t input, int64_t last) {
  const std::optional<Value> given = node.optional_input(input);
  const int64_t position = given ? node.integer_of(*given) : Extent(last);
  if (position < -std::ssize(items) || position > last || last < 0) {
    throw InputError("position {} is out of range for a sequence of {} tensors", position,
                     items.size());
  }
  return (position < 0 ? items.end() : items.begin()) + position;
}

Value stacked(Values items, size_t axis) {
  const Shape shape = items.front().shape();
  for (Value& item : items) item = unsqueeze(expect_shape(item, shape), axis);
  return concat(items, axis);
}

Results empty(OnnxNode& node) {
  dtype_from_code(node.integer("dtype", 1));
  return sequence_of({});
}

Results construct(OnnxNode& node) {
  return sequence_of(node.all_inputs());
}

Value length(OnnxNode& node) {
  return node.builder().constant(Tensor::of<int64_t>({}, {std::ssize(items_of(node))}));
}

Value at(OnnxNode& node) {
  Values items = items_of(node);
  const Value position = as_scalar(node.input(1));
  const auto is_like_first = [&](Value item) { return item.type() == items.front().type(); };
  if (node.shape_values().constant_of(position) || items.empty() || items.size() > most_stacked ||
      !std::ranges::all_of(items, is_like_first)) {
    return *place_in(items, node, 1, std::ssize(items) - 1);
  }
  const Value all = stacked(items, 0);
  return take(all, 0, checked_indices(position, std::ssize(items)));
}

Results insert(OnnxNode& node) {
  Values items = items_of(node);
  items.insert(place_in(items, node, 2, std::ssize(items)), node.input(1));
  return sequence_of(items);
}

Results erase(OnnxNode& node) {
  Values items = items_of(node);
  items.erase(place_in(items, node, 1, std::ssize(items) - 1));
  return sequence_of(items);
}

Shape part_sizes(OnnxNode& node, const std::optional<Value>& split, int64_t extent) {
  if (split && split->rank() > 0) {
    require_short(expect_rank(*split, 1, 1).shape()[0]);
    Shape sizes = node.integers_of(*split);
    require_in_range("split", sizes, 0);
    if (std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) != extent) {
      throw InputError("split {} does not add up to {}", to_string(sizes), extent);
    }
    return sizes;
  }
  const int64_t size = split ? node.integer_of(*split) : Extent(1);
  if (size < 1) throw InputError("split is {}, but must be positive", size);
  require_short(extent / size);
  Shape sizes(extent / size, size);
  if (extent % size != 0) sizes.push_back(extent % size);
  return sizes;
}

Results split_to_sequence(OnnxNode& node) {
  const Value x = node.input(0);
  const size_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  const std::optional<Value> sizes = node.optional_input(1);
  const bool keeps_axis = node.flag("keepdims", true) || sizes;
  Values items;
  int64_t start = 0;
  for (const int64_t size : part_sizes(node, sizes, x.shape()[axis])) {
    items.push_back(keeps_axis ? slice(x, axis, start, size) : pick(x, axis, start));
    start += size;
  }
  return sequence_of(items);
}

Value join_items(OnnxNode& node) {
  const Values items = items_of(node);
  if (items.empty()) throw InputError("the sequence is empty");
  const auto axis = node.required<int64_t>("axis");
  if (node.flag("new_axis")) return stacked(items, resolve_axis(axis, items.front().rank() + 1));
  return concat(items, resolve_axis(axis, items.front().rank()));
}

Results sequence_map(OnnxNode& node) {
  const size_t count = items_of(node).size();
  const auto body = node.required<Subgraph>("body");
  std::vector<Object> operands;
  while (operands.size() < node.input_count()) {
    const auto* other = std::get_if<Sequence>(&operands.emplace_back(node.object(operands.size())));
    if (other != nullptr && other->items.size() != count) {
      throw InputError("its sequences have {} and {} tensors", count, other->items.size());
    }
  }
  Results results(body.output_types.size(), Sequence());
  for (size_t position = 0; position < count; ++position) {
    std::vector<Object> inputs;
    for (const Object& operand : operands) {
      const auto* sequence = std::get_if<Sequence>(&operand);
      inputs.emplace_back(sequence != nullptr ? sequence->items[position] : as_tensor(operand));
    }
    const std::vector<Object> outputs = body.inline_with(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::get<Sequence>(results[i]).items.push_back(as_tensor(outputs[i]));
    }
  }
  return results;
}

Results make_optional(OnnxNode& node) {
  node.ignore("type");
  return {node.object(0)};
}

Value has_element(OnnxNode& node) {
  const bool is_empty = std::holds_alternative<std::monostate>(node.object(0));
  return full(node.builder(), {DType::boolean, {}}, is_empty ? 0 : 1);
}

Results get_element(OnnxNode& node) {
  const Object content = node.object(0);
  if (std::holds_alternative<std::monostate>(content)) throw InputError("the optional is empty");
  return {content};
}

}  // namespace

OperatorTable sequence_operators() {
  constexpr std::string_view specialises = "The model is specialised on the position.";
  return {
      {"ConcatFromSequence", join_items},
      {"Optional", make_optional},
      {"OptionalGetElement", get_element},
      {"OptionalHasElement", has_element},
      {"SequenceAt",
       {at,
        "The model is specialised on the position, unless the sequence has at most 64 tensors, "
        "of one shape."}},
      {"SequenceConstruct", construct},
      {"SequenceEmpty", empty},
      {"SequenceErase", {erase, specialises}},
      {"SequenceInsert", {insert, specialises}},
      {"SequenceLength", length},
      {"SequenceMap", sequence_map},
      {"SplitToSequence", {split_to_sequence, "A sequence has at most 4,096 tensors."}},
  };
}

}  // namespace veritune::onnx
