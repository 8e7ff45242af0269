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

  void operator()(const Elementwise& elementwise) const {
    const Function function = elementwise.function;
    require_operands(arity_of(function));
    if (function == Function::sqrt || function == Function::exp) require_floats();
    Shape shape;
    for (size_t position = 0; position < node_.operands.size(); ++position) {
      const Shape& own = operand(position);
      if (shape.empty()) shape = own;
      if (own.empty()) continue;
      require(own.size() == shape.size(), "operands have one rank, or are scalars");
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == 1) shape[axis] = own[axis];
        require(own[axis] == shape[axis] || own[axis] == 1, "operands broadcast together");
      }
    }
    require(shape == node_.shape(), "the result has its operands' shape");
  }

  void operator()(const Reshape&) const {
    require_operands(1);
    require(element_count(operand(0)) == element_count(node_.shape()),
            "a reshape keeps the number of elements");
  }

  void operator()(const View& view) const {
    require_operands(1);
    require_access(view.access, 0);
    require(is_float(node_.type.dtype) || std::abs(view.fill) < 0x1p31, "the fill fits the dtype");
  }

  void operator()(const Concat& concat) const {
    require(!node_.operands.empty(), "a concat has operands");
    require_operands(node_.operands.size());
    require(concat.axis < node_.shape().size(), "the axis of a concat exists");
    int64_t total = 0;
    for (size_t position = 0; position < node_.operands.size(); ++position) {
      Shape shape = operand(position);
      require(shape.size() == node_.shape().size(), "operands have the result's rank");
      total += std::exchange(shape[concat.axis], node_.shape()[concat.axis]);
      require(shape == node_.shape(), "operands differ along the joined axis only");
    }
    require(total == node_.shape()[concat.axis], "the operands fill the result");
  }

  void operator()(const Reduce& reduce) const {
    require_operands(1);
    require_floats();
    require(reduce.combiner == Function::add || reduce.combiner == Function::max ||
                reduce.combiner == Function::min,
            "a reduction combines with add, max or min");
    require_access(reduce.access, 0);
  }

  void operator()(const Contraction& contraction) const {
    require_operands(2);
    require_floats();
    require_access(contraction.left, 0);
    require_access(contraction.right, 1);
  }

 private:
  const Shape& operand(size_t position) const { return graph_[node_.operands[position]].shape(); }

  void require(bool holds, std::string_view rule) const {
    if (holds) return;
    const auto type_of = [&](ValueId value) { return to_string(graph_[value].type); };
    throw InputError("({}) -> {} breaks the rule that {}", join(node_.operands, ", ", type_of),
                     to_string(node_.type), rule);
  }

  void require_operands(size_t count) const {
    require(node_.operands.size() == count, fmt::format("the operation has {} operands", count));
    if (node_.applies(Function::cast)) return;
    for (const ValueId value : node_.operands) {
      require(graph_[value].type.dtype == node_.type.dtype, "operands have the result's dtype");
    }
  }

  void require_floats() const {
    if (!is_float(node_.type.dtype)) {
      throw UnsupportedError("it is not supported on {}", name_of(node_.type.dtype));
    }
  }

  void require_access(const Access& access, size_t position) const {
    const Shape reduced = reduced_extents(node_);
    validate_shape(reduced);
    const Shape axes = concatenate(node_.shape(), reduced);
    require(access.size() == operand(position).size(), "each dimension has one index");
    for (const Affine& index : access) {
      double reach = std::abs(static_cast<double>(index.constant()));
      for (const auto& [axis, coefficient] : index.terms()) {
        require(axis < axes.size(), "an index uses the node's own axes");
        reach += std::abs(static_cast<double>(coefficient)) *
                 static_cast<double>(std::max<int64_t>(axes[axis] - 1, 1));
      }
      require(reach <= 2.0 * max_elements, "indices stay below 2^31");
    }
  }

  const Graph& graph_;
  const Node& node_;
};

}  // namespace

void validate(const Graph& graph, const Node& node) {
  validate_shape(node.shape());
  for (const ValueId operand : node.operands) {
    if (operand >= graph.size()) throw InputError("%{} is used before it is defined", operand);
  }
  std::visit(Rules(graph, node), node.operation);
}

}  // namespace veritune
