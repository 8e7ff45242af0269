#include "graph/validate.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/text.h"

namespace veritune {
namespace {

class Rules {
 public:
  Rules(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  void operator()(const Input&) const {
    require_operands(0);
    for (const ValueId other : graph_.inputs()) {
      if (graph_[other].name == node_.name) {
        throw InputError("two inputs are named {}", quote(node_.name));
      }
    }
  }

  void operator()(const Constant& constant) const {
    require_operands(0);
    require(constant.value.type() == node_.type, "a constant has the type of its value");
  }

  void operator()(const Lengths& lengths) const {
    require_operands(0);
    require(node_.type.dtype == DType::int64 && lengths.values.is_open() &&
                element_count(node_.shape()).is(std::ssize(lengths.values)),
            "lengths are int64, fill their shape, and are not all constants");
  }

  void operator()(const Elementwise& elementwise) const {
    const ScalarOp op = elementwise.op;
    require_count(arity_of(op));
    require_dtypes(op);
    std::vector<Extents> shapes;
    for (size_t position = 0; position < node_.operands.size(); ++position) {
      if (!operand(position).empty()) shapes.push_back(operand(position));
    }
    require_broadcast(shapes, node_.shape());
  }

  void operator()(const Reshape&) const {
    require_operands(1);
    require(element_count(operand(0)).is(element_count(node_.shape())),
            "a reshape keeps the number of elements");
  }

  void operator()(const View& view) const {
    require_operands(1);
    require_access(view.access, 0);
    require(is_float(node_.type.dtype) ||
                Scalar::of(node_.type.dtype, view.fill).as<double>() == view.fill,
            "the fill fits the dtype");
  }

  void operator()(const Concat& concat) const {
    require(!node_.operands.empty(), "a concat has operands");
    require_operands(node_.operands.size());
    require_axis(concat.axis);
    Extent total = 0;
    for (size_t position = 0; position < node_.operands.size(); ++position) {
      Extents shape = operand(position);
      total += std::exchange(shape[concat.axis], node_.shape()[concat.axis]);
      require(shape == node_.shape(), "operands differ along the joined axis only");
    }
    require(total.is(node_.shape()[concat.axis]), "the operands fill the result");
  }

  void operator()(const Reduce& reduce) const {
    require_operands(1);
    require_combiner(reduce.combiner);
    require_access(reduce.access, 0);
  }

  void operator()(const Contraction& contraction) const {
    require_count(2);
    const DType own = node_.type.dtype;
    const bool widens = own == DType::int32 ? dtype(0) == DType::uint8 && dtype(1) == DType::int8
                                            : own == DType::float32 && is_narrow(dtype(1)) &&
                                                  (dtype(0) == dtype(1) || dtype(0) == own);
    const bool has_nibbles = dtype(0) == DType::int8 && has_nibble_factor(graph_, node_);
    if (!widens && !has_nibbles) require_operands(2);
    require_domain(ScalarOp::mul, node_.type.dtype);
    require_access(contraction.left, 0);
    require_access(contraction.right, 1);
    if (!has_nibbles) return;
    const Extents axes = concatenate(node_.shape(), contraction.extents);
    require(!contraction.extents.empty() && contraction.extents[0].is(2) &&
                !uses(contraction.right, node_.shape().size()),
            "the first reduced axis picks one of a byte's two nibbles");
    require(stays_inside(contraction.left, operand(0), ranges_of(axes)),
            "what nibbles multiply has no padding");
  }

  void operator()(const Gather& gather) const {
    require_count(2);
    require_axis(gather.axis);
    require(dtype(0) == node_.type.dtype && dtype(1) == DType::int64,
            "a gather has its source's dtype, and int64 indices");
    Extents source = operand(0);
    source[gather.axis] = 1;
    require_broadcast({source, operand(1)}, node_.shape());
  }

  void operator()(const Scatter& scatter) const {
    require_count(3);
    require_axis(scatter.axis);
    if (scatter.combiner) require_combiner(*scatter.combiner);
    Extents updates = node_.shape();
    updates[scatter.axis] = operand(2)[scatter.axis];
    require(operand(0) == node_.shape() && operand(2) == updates,
            "the updates differ from the target along one axis only");
    require(dtype(0) == node_.type.dtype && dtype(2) == dtype(0) && dtype(1) == DType::int64,
            "a scatter has the dtype of its target and its updates, and int64 indices");
    require_broadcast({operand(1), updates}, updates);
  }

  void operator()(const Prefix& prefix) const {
    require_operands(1);
    require_axis(prefix.axis);
    require_combiner(prefix.combiner);
    require(operand(0) == node_.shape(), "the result has its operand's shape");
  }

  void operator()(const Sort& sort) const {
    require_count(1);
    require_axis(sort.axis);
    require(is_integer(dtype(0)) && node_.type == ValueType{DType::int64, operand(0)},
            "a sort gives an int64 position for each integer");
  }

  void operator()(const Require&) const {
    require_operands(1);
    require(node_.type == ValueType{DType::int64, {}} && operand(0).empty(),
            "a requirement is on an int64 scalar");
  }

  void operator()(const Repeat& repeat) const {
    std::vector<ValueType> inputs;
    for (const ValueId input : repeat.body->inputs()) inputs.push_back((*repeat.body)[input].type);
    const std::vector<ValueType> outputs = output_types(*repeat.body);
    const ValueType count{DType::int64, {}};
    require(node_.type == count && repeat.trips >= 0, "a loop counts its trips in an int64 scalar");
    require(inputs.size() == 1 + node_.operands.size() && inputs[0] == count,
            "a body takes the number of the trip, and then the loop's operands");
    require(repeat.states <= std::min(node_.operands.size(), outputs.size()),
            "each state has a first value and a next one");
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      const ValueType& type = graph_[node_.operands[i]].type;
      require(inputs[1 + i] == type, "the operands have the types that the body takes");
      require(i >= repeat.states || outputs[i] == type, "a state keeps its type");
    }
    require(!repeat.is_conditional || (repeat.states > 0 && repeat.states == outputs.size() &&
                                       outputs[0] == ValueType{DType::boolean, {}}),
            "a conditional loop has no stacks, and a bool scalar as its first state");
  }

  void operator()(const Result& result) const {
    require_count(1);
    const auto* repeat = graph_[node_.operands[0]].as<Repeat>();
    require(repeat != nullptr && result.position < repeat->body->outputs().size(),
            "a result is one of a loop's");
    ValueType type = (*repeat->body)[repeat->body->outputs()[result.position].value].type;
    if (result.position >= repeat->states) type.shape = concatenate({repeat->trips}, type.shape);
    require(node_.type == type, "a result has the type of its state or its stack");
  }

 private:
  DType dtype(size_t position) const { return graph_[node_.operands[position]].type.dtype; }
  const Extents& operand(size_t position) const { return graph_[node_.operands[position]].shape(); }

  void require(bool holds, std::string_view rule) const {
    if (holds) return;
    const auto type_of = [&](ValueId value) { return to_string(graph_[value].type); };
    throw InputError("({}) -> {} breaks the rule that {}", join(node_.operands, ", ", type_of),
                     to_string(node_.type), rule);
  }

  void require_count(size_t count) const {
    if (node_.operands.size() != count) {
      require(false, fmt::format("the operation has {} operands", count));
    }
  }

  void require_operands(size_t count) const {
    require_count(count);
    for (size_t position = 0; position < count; ++position) {
      require(dtype(position) == node_.type.dtype, "operands have the result's dtype");
    }
  }

  static void require_domain(ScalarOp op, DType dtype) {
    if (!is_defined_on(op, dtype)) {
      throw InputError("{} is not defined on {}", name_of(op), name_of(dtype));
    }
  }

  void require_dtypes(ScalarOp op) const {
    const DType own = dtype(node_.operands.size() - 1);
    const DType result = node_.type.dtype;
    require_domain(op, own);
    if (op == ScalarOp::cast) return;
    if (op == ScalarOp::bitcast) {
      require_domain(op, result);
      return require(size_of(own) == size_of(result), "a bitcast keeps the size");
    }
    const bool selects = op == ScalarOp::select;
    require(!selects || dtype(0) == DType::boolean, "a condition is a bool");
    require(dtype(selects ? 1 : 0) == own, "operands have one dtype");
    require(result == (is_predicate(op) ? DType::boolean : own),
            "the result has its operands' dtype, or is a comparison's bool");
  }

  void require_combiner(ScalarOp combiner) const {
    require(combiner == ScalarOp::add || combiner == ScalarOp::mul || combiner == ScalarOp::max ||
                combiner == ScalarOp::min,
            "terms are combined with add, mul, max or min");
    require_domain(combiner, node_.type.dtype);
  }

  void require_axis(size_t axis) const {
    require(axis < node_.shape().size(), "the axis exists");
    for (size_t position = 0; position < node_.operands.size(); ++position) {
      require(operand(position).size() == node_.shape().size(), "operands have the result's rank");
    }
  }

  void require_broadcast(const std::vector<Extents>& operands, const Extents& result) const {
    Extents shape = operands.empty() ? Extents() : operands.front();
    for (const Extents& own : operands) {
      require(own.size() == shape.size(), "operands have one rank, or are scalars");
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis].is(1)) shape[axis] = own[axis];
        require(own[axis].is(shape[axis]) || own[axis].is(1), "operands broadcast together");
      }
    }
    require(shape == result, "the result has its operands' shape");
  }

  void require_access(const Access& access, size_t position) const {
    const Extents reduced = reduced_extents(node_);
    validate_shape(reduced);
    const Extents axes = concatenate(node_.shape(), reduced);
    require(access.size() == operand(position).size(), "each dimension has one index");
    const auto least = [](const Extent& it) { return it.is_open() ? 1 : real(it); };
    for (const Affine& index : access) {
      double reach = std::abs(least(index.constant()));
      for (const auto& [axis, coefficient] : index.terms()) {
        require(axis < axes.size(), "an index uses the node's own axes");
        reach += std::abs(least(coefficient)) * std::max(least(axes[axis]) - 1, 1.0);
      }
      require(reach <= 2.0 * max_elements, "indices stay below 2^31");
    }
  }

  const Graph& graph_;
  const Node& node_;
};

/// No open extent may be 0, but for that of an input, and of what only moves that input.
Extents without_empty_caches(const Graph& graph, const Node& node) {
  const bool moves = (node.is<View>() || node.is<Reshape>()) && !node.operands.empty();
  Extents shape = node.shape();
  for (Extent& extent : shape) {
    if (!extent.is_open() || !(moves || node.is<Input>()) || extent.bounds().low != 0) continue;
    if (!moves ||
        std::ranges::count(graph[node.operands[0]].shape(), extent.form(), &Extent::form) > 0) {
      extent += 1;
    }
  }
  return shape;
}

}  // namespace

void validate(const Graph& graph, const Node& node) {
  for (const ValueId operand : node.operands) {
    if (operand >= graph.size()) throw InputError("%{} is used before it is defined", operand);
  }
  validate_shape(without_empty_caches(graph, node));
  std::visit(Rules(graph, node), node.operation);
}

}  // namespace veritune
