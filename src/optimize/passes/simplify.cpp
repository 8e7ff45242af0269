#include <algorithm>

#include "optimize/passes/passes.h"
#include "optimize/passes/reshaping.h"
#include "optimize/passes/rewrite.h"

namespace veritune {
namespace {

/// Whether the view is its operand, whole, with zeros around it.
bool only_pads_with_zeros(const Node& view, const Extents& operand) {
  const View* map = view.as<View>();
  if (map->fill != 0 || view.shape().size() != operand.size()) return false;
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    const Affine before = Affine::variable(axis) - map->access[axis];
    if (!before.is_constant() || before.constant() < 0 ||
        !surely_at_most(before.constant() + operand[axis], view.shape()[axis])) {
      return false;
    }
  }
  return true;
}

class Simplifier {
 public:
  explicit Simplifier(const Graph& graph) : graph_(graph), rewriter_(graph) {}

  Graph run() {
    return rewriter_.run([&](ValueId old) {
      const Node& node = graph_[old];
      const std::vector<Value> operands = rewriter_.operands(old);
      if (node.is<Reshape>() ||
          (node.is<View>() &&
           only_reshapes(node.as<View>()->access, operands[0].shape(), node.shape()))) {
        return reshape_once(operands[0], node.shape());
      }
      if (node.applies(ScalarOp::cast)) return cast(operands[0], node.type.dtype);
      if (node.is<Concat>()) return flatten_concat(node);
      // Bytes are padded to fill an instruction.
      if (node.is<Contraction>() && !is_byte_product(graph_, node)) {
        return absorb_padding(node, operands);
      }
      if (node.is<Elementwise>()) {
        if (const std::optional<Value> moved = move_before_reshape(node, operands)) return *moved;
      }
      return rewriter_.copy(old);
    });
  }

 private:
  static Value reshape_once(Value value, const Extents& shape) {
    return reshape(value.node().is<Reshape>() ? value.operand(0) : value, shape);
  }

  Value flatten_concat(const Node& node) {
    const size_t axis = node.as<Concat>()->axis;
    std::vector<Value> parts;
    for (const ValueId old : node.operands) {
      const Value part = rewriter_[old];
      const auto* nested = part.node().as<Concat>();
      if (nested == nullptr || nested->axis != axis || !rewriter_.is_private(old)) {
        parts.push_back(part);
        continue;
      }
      for (size_t i = 0; i < part.node().operands.size(); ++i) parts.push_back(part.operand(i));
    }
    return parts.size() == 1 ? parts[0] : concat(parts, axis);
  }

  Value absorb_padding(const Node& node, std::vector<Value> operands) {
    Contraction product = *node.as<Contraction>();
    const Node& left = operands[0].node();
    if (left.is<View>() && only_pads_with_zeros(left, operands[0].operand(0).shape())) {
      product.left = substitute(left.as<View>()->access, product.left);
      operands[0] = operands[0].operand(0);
    }
    return rewriter_.builder().add(product, operands, node.type);
  }

  /// Whether only elementwise nodes of its own shape read it, which can then all move.
  bool feeds_only_epilogue(ValueId old) const {
    return !rewriter_.is_output(old) &&
           std::ranges::all_of(rewriter_.users(old), [&](ValueId user) {
             return graph_[user].is<Elementwise>() && graph_[user].shape() == graph_[old].shape();
           });
  }

  /// f(reshape(x), y) becomes reshape(f(x, reshape(y))), which can join x's kernel.
  std::optional<Value> move_before_reshape(const Node& node, std::vector<Value> operands) {
    const auto leads = [&](ValueId old) {
      const Value value = rewriter_[old];
      return value.node().is<Reshape>() && value.shape() == node.shape() &&
             feeds_only_epilogue(old) && !value.operand(0).node().is<Input>();
    };
    const auto leader = std::ranges::find_if(node.operands, leads);
    if (leader == node.operands.end()) return std::nullopt;
    const Extents inner = rewriter_[*leader].operand(0).shape();
    if (inner.empty() || node.shape().empty()) return std::nullopt;
    for (Value& operand : operands) {
      const std::optional<Extents> shape =
          shape_before_reshape(operand.shape(), inner, node.shape());
      if (!shape) return std::nullopt;
      const auto* constant = operand.node().as<Constant>();
      operand = constant != nullptr ? rewriter_.builder().constant(constant->value.reshaped(*shape))
                                    : reshape_once(operand, *shape);
    }
    return reshape(rewriter_.builder().add(node.operation, operands, {node.type.dtype, inner}),
                   node.shape());
  }

  const Graph& graph_;
  Rewriter rewriter_;
};

}  // namespace

Graph simplify(const Graph& graph) {
  return Simplifier(graph).run();
}

}  // namespace veritune
