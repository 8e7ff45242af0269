#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "optimize/exact_sums.h"
#include "optimize/passes.h"
#include "optimize/rewrite.h"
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
  std::optional<Tensor> shift = {};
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
  if (before.shift) {
    before.shift = combine(function, *before.shift, constant);
  } else if (function == Function::add || function == Function::sub) {
    before.shift = combine(function, Tensor::of<double>({}, {-0.0}), constant);
  }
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

template <class Predicate>
bool holds_everywhere(const Tensor& tensor, Predicate predicate) {
  return std::ranges::all_of(tensor.elements<double>(), predicate);
}

bool is_accurate_in_float32(double x) {
  using Limits = std::numeric_limits<float>;
  return x == 0 || (std::abs(x) >= Limits::min() && std::abs(x) <= Limits::max());
}

/// Nothing if a term could overflow that did not, a weight underflow, or a zero change its sign.
std::optional<Tensor> scaled_weights(const Graph& graph, const Scaled& chain) {
  const Node& node = graph[chain.contraction];
  const std::optional<Access> access = scale_access(graph, node, chain.scale.shape());
  // A sum of zeros is +0 with weights of any sign, which only a shift hides.
  const bool hides_zeros =
      chain.shift && holds_everywhere(*chain.shift, [](double x) { return x != 0; });
  const auto shrinks = [&](double x) { return std::abs(x) <= 1 && (x > 0 || hides_zeros); };
  if (!access || !holds_everywhere(chain.scale, shrinks)) return std::nullopt;
  const Tensor& weights = graph[node.operands[1]].as<Constant>()->value;
  const Tensor scaled = combine(Function::mul, reference::cast(weights, DType::float64),
                                reference::gather(chain.scale, *access, weights.shape()));
  if (!holds_everywhere(scaled, is_accurate_in_float32)) return std::nullopt;
  return reference::cast(scaled, DType::float32);
}

/// Nothing if that saves no step, or the new constants would leave float32's range.
std::optional<Value> fold(const Graph& graph, Rewriter& rewriter, const Scaled& chain) {
  // Below half of the largest floats' spacing, a shift cannot bring back a sum that has overflowed.
  const auto is_modest = [](double x) { return std::abs(x) < 0x1p100; };
  if (!holds_everywhere(chain.scale, is_accurate_in_float32) ||
      (chain.shift && !holds_everywhere(*chain.shift, is_modest))) {
    return std::nullopt;
  }
  const bool is_scaled = !holds_everywhere(chain.scale, [](double x) { return x == 1; });
  const std::optional<Tensor> weights = is_scaled ? scaled_weights(graph, chain) : std::nullopt;
  if (!weights && chain.steps < 2) return std::nullopt;

  const Node& node = graph[chain.contraction];
  Builder& builder = rewriter.builder();
  builder.origin = node.origin;
  const auto rounded = [&](const Tensor& it) {
    return builder.constant(reference::cast(it, DType::float32));
  };
  Value result = rewriter[chain.contraction];
  if (weights) {
    result =
        builder.add(node.operation, {result.operand(0), builder.constant(*weights)}, node.type);
  } else if (is_scaled) {
    result = result * rounded(chain.scale);
  }
  return chain.shift ? result + rounded(*chain.shift) : result;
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

/// Attention scales its queries and its keys, which costs a pass over each. With both scales on the
/// queries, the terms are as large as they were. After the product, its sums would overflow sooner.
std::optional<Value> with_scales_first(const Node& node, Values factors) {
  if (!node.is<Contraction>() || node.type.dtype != DType::float32 ||
      factors[0].node().is<Constant>()) {
    return std::nullopt;
  }
  double scale = 1;
  factors[1] = unscaled(factors[1], scale);
  if (scale == 1) return std::nullopt;
  const Value first = unscaled(factors[0], scale);
  factors[0] = first * scale;
  return first.builder->add(node.operation, factors, node.type);
}

}  // namespace

Graph fold_scales(const Graph& graph) {
  Rewriter rewriter(graph);
  const std::map<ValueId, Scaled> chains = find_chains(graph, rewriter);
  return rewriter.run([&](ValueId old) {
    const auto chain = chains.find(old);
    if (chain != chains.end()) {
      if (const std::optional<Value> folded = fold(graph, rewriter, chain->second)) return *folded;
    }
    const std::optional<Value> moved = with_scales_first(graph[old], rewriter.operands(old));
    return moved ? *moved : rewriter.copy(old);
  });
}

}  // namespace veritune
