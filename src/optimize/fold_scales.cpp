#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "optimize/passes.h"
#include "optimize/rewrite.h"
#include "optimize/sensitivity.h"
#include "reference/elementwise.h"
#include "reference/indexing.h"

namespace veritune {
namespace {

Tensor combine(Function function, const Tensor& left, const Tensor& right) {
  return reference::apply(function, std::array{left, right},
                          broadcast_shapes(left.shape(), right.shape()));
}

/// A value that equals `contraction * scale + shift`. The constants are kept in float64.
struct Scaled {
  ValueId contraction;
  Tensor scale = Tensor::of<double>({}, {1});
  Tensor shift = Tensor::of<double>({}, {0});
  int steps = 0;
};

/// How to read `scale` for each element of the weights, if it varies only along axes that index a
/// dimension of theirs directly.
std::optional<Access> scale_access(const Graph& graph, const Node& contraction,
                                   const Shape& scale) {
  const Access& weights = contraction.as<Contraction>()->right;
  Access access(scale.size());
  for (size_t axis = 0; axis < scale.size(); ++axis) {
    if (scale[axis] == 1) continue;
    const size_t dimension = std::ranges::find(weights, Affine::variable(axis)) - weights.begin();
    if (dimension == weights.size()) return std::nullopt;
    access[axis] = Affine::variable(dimension);
  }
  return graph[contraction.operands[1]].is<Constant>() ? std::optional(access) : std::nullopt;
}

/// An addend this large is there to absorb bits: a mask, or the trick that rounds by adding and
/// subtracting 1.5 * 2^23. Merging it with another would undo that.
bool absorbs(const Tensor& addend) {
  return std::ranges::any_of(addend.elements<double>(),
                             [](double x) { return std::abs(x) >= 0x1p16; });
}

/// Extends `before` by a node whose other operand is `constant`.
std::optional<Scaled> extend(const Graph& graph, Scaled before, Function function,
                             const Tensor& constant) {
  if (function == Function::mul || function == Function::div) {
    if (!scale_access(graph, graph[before.contraction], constant.shape())) return std::nullopt;
    before.scale = combine(function, before.scale, constant);
  } else if ((function != Function::add && function != Function::sub) || absorbs(constant)) {
    return std::nullopt;
  }
  before.shift = combine(function, before.shift, constant);
  ++before.steps;
  return before;
}

/// The last value of each chain of constant steps that starts at a contraction.
std::map<ValueId, Scaled> find_chains(const Graph& graph, const Rewriter& rewriter) {
  std::map<ValueId, Scaled> chains;
  for (ValueId value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    if (node.type.dtype != DType::float32) continue;
    if (node.is<Contraction>() && graph[node.operands[1]].is<Constant>() &&
        !may_sum_exactly(graph[node.operands[1]].as<Constant>()->value)) {
      chains[value] = {value};
    }
    if (!node.is<Elementwise>() || node.operands.size() != 2) continue;
    ValueId chained = node.operands[0];
    ValueId other = node.operands[1];
    const bool commutes = node.applies(Function::add) || node.applies(Function::mul);
    if (commutes && graph[chained].is<Constant>()) std::swap(chained, other);
    if (!chains.contains(chained) || !graph[other].is<Constant>() ||
        !rewriter.is_private(chained) || graph[chained].shape() != node.shape()) {
      continue;
    }
    const Tensor constant = reference::cast(graph[other].as<Constant>()->value, DType::float64);
    if (auto longer = extend(graph, chains[chained], node.as<Elementwise>()->function, constant)) {
      chains.erase(chained);
      chains[value] = *longer;
    }
  }
  return chains;
}

bool is_everywhere(const Tensor& tensor, double value) {
  return std::ranges::all_of(tensor.elements<double>(), [&](double x) { return x == value; });
}

/// Nothing if the new constants would leave the range in which float32 is accurate.
std::optional<Value> fold(const Graph& graph, Rewriter& rewriter, const Scaled& chain) {
  const Node& node = graph[chain.contraction];
  const DType dtype = node.type.dtype;
  Tensor weights = graph[node.operands[1]].as<Constant>()->value;
  const std::optional<Access> access = scale_access(graph, node, chain.scale.shape());
  if (!access) return std::nullopt;
  const Tensor factors = reference::gather(chain.scale, *access, weights.shape());
  const Tensor scaled = combine(Function::mul, reference::cast(weights, DType::float64), factors);
  weights = reference::cast(scaled, dtype);
  const Tensor bias = reference::cast(chain.shift, dtype);
  const bool underflows = std::ranges::any_of(scaled.elements<double>(), [](double x) {
    return x != 0 && std::abs(x) < std::numeric_limits<float>::min();
  });
  if (!all_finite(weights) || !all_finite(bias) || underflows) return std::nullopt;

  Builder& builder = rewriter.builder();
  builder.origin = node.origin;
  const Value sums = builder.add(
      node.operation, {rewriter[node.operands[0]], builder.constant(weights)}, node.type);
  return is_everywhere(chain.shift, 0) ? sums : sums + builder.constant(bias);
}

/// The same without a scalar factor of moderate size, by which `scale` is then multiplied.
Value unscaled(Value value, double& scale) {
  const Node node = value.node();
  if (node.operands.empty()) return value;
  const Value operand = value.operand(0);
  if (node.is<Reshape>() || (node.is<View>() && node.as<View>()->fill == 0)) {
    const Value plain = unscaled(operand, scale);
    return plain.id == operand.id ? value : value.builder->add(node.operation, {plain}, node.type);
  }
  if (!node.applies(Function::mul) || operand.shape() != node.shape()) return value;
  const auto* factor = value.operand(1).node().as<Constant>();
  const double by = factor != nullptr && factor->value.size() == 1 ? factor->value.at(0) : 1;
  if (!(by >= 0x1p-5 && by < 1)) return value;
  scale *= by;
  return operand;
}

/// Attention scales its queries and its keys, which costs a pass over each. One scale after their
/// product joins its kernel.
std::optional<Value> with_scales_last(const Node& node, Values factors) {
  if (!node.is<Contraction>() || node.type.dtype != DType::float32) return std::nullopt;
  double scale = 1;
  for (Value& factor : factors) {
    if (factor.node().is<Constant>()) return std::nullopt;
    factor = unscaled(factor, scale);
  }
  if (scale == 1) return std::nullopt;
  return factors[0].builder->add(node.operation, factors, node.type) * scale;
}

}  // namespace

Graph fold_scales(const Graph& graph) {
  Rewriter rewriter(graph);
  const std::map<ValueId, Scaled> chains = find_chains(graph, rewriter);
  return rewriter.run([&](ValueId old) {
    const auto chain = chains.find(old);
    if (chain != chains.end() &&
        (chain->second.steps > 1 || !is_everywhere(chain->second.scale, 1))) {
      if (const std::optional<Value> folded = fold(graph, rewriter, chain->second)) return *folded;
    }
    const std::optional<Value> moved = with_scales_last(graph[old], rewriter.operands(old));
    return moved ? *moved : rewriter.copy(old);
  });
}

}  // namespace veritune
