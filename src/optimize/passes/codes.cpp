#include "optimize/passes/codes.h"

#include <algorithm>
#include <cmath>

#include "graph/lengths.h"
#include "optimize/passes/reshaping.h"
#include "reference/indexing.h"

namespace veritune {
namespace {

bool is_widened_byte(const Graph& graph, const Node& node) {
  if (!node.applies(ScalarOp::cast) || node.type.dtype != DType::int32) return false;
  const ValueType& from = graph[node.operands[0]].type;
  return is_integer(from.dtype) && size_of(from.dtype) == 1 && from.shape == node.shape();
}

bool is_widened_byte(Value value) {
  return is_widened_byte(value.builder->graph, value.node());
}

/// A constant stays one.
Value reshaped(Value value, const Extents& shape) {
  const auto* constant = value.node().as<Constant>();
  return constant != nullptr ? value.builder->constant(constant->value.reshaped(shape))
                             : reshape(value, shape);
}

std::optional<Codes> reshaped(Codes codes, const Extents& shape) {
  for (std::optional<Value>* parameter : {&codes.zero, &codes.scale}) {
    if (!*parameter || (*parameter)->rank() == 0) continue;
    const std::optional<Extents> own =
        shape_before_reshape((*parameter)->shape(), shape, codes.bytes.shape());
    if (!own) return std::nullopt;
    *parameter = reshaped(**parameter, *own);
  }
  codes.bytes = reshaped(codes.bytes, shape);
  return codes;
}

/// A constant stays one.
Value viewed(Value value, const Extents& shape, const View& how) {
  const Value result = view(value, shape, how.access, how.fill);
  const auto* constant = value.node().as<Constant>();
  if (constant == nullptr || has_open_extents(result.node())) return result;
  return value.builder->constant(reference::gather(constant->value, how.access, shape, how.fill));
}

/// The view pads with zeros, if at all.
std::optional<Codes> viewed(Codes codes, const Extents& shape, const Access& access) {
  const std::optional<double> zero = codes.zero ? scalar_of(codes.zero->node()) : 0;
  if (!zero && !stays_inside(access, codes.bytes.shape(), ranges_of(shape))) return std::nullopt;
  for (std::optional<Value>* parameter : {&codes.zero, &codes.scale}) {
    if (!*parameter) continue;
    Value& numbers = **parameter;
    if (numbers.rank() == 0) continue;
    Access own = access;
    for (size_t dimension = 0; dimension < own.size(); ++dimension) {
      if (numbers.shape()[dimension].is(1)) own[dimension] = 0;
    }
    if (!stays_inside(own, numbers.shape(), ranges_of(shape))) return std::nullopt;
    numbers = viewed(numbers, shape_used_by(own, shape), {own});
  }
  codes.bytes = viewed(codes.bytes, shape, {access, zero.value_or(0)});
  return codes;
}

/// A pruned channel may have a scale of 0.
bool is_modest(Value scale) {
  const auto* constant = scale.node().as<Constant>();
  return constant != nullptr && std::ranges::all_of(constant->value.elements<float>(), [](float x) {
           return x == 0 || (x >= least_scale && x <= most_scale);
         });
}

std::optional<Codes> less_zero(Value wide, Value zero) {
  if (!is_widened_byte(wide)) return std::nullopt;
  const Value bytes = wide.operand(0);
  const auto limit = [&](double side) { return Scalar::of(bytes.dtype(), side).as<double>(); };
  if (lies_within(zero, 0, 0)) return Codes{bytes, {}, {}};
  const bool fits = is_widened_byte(zero) ? zero.operand(0).dtype() == bytes.dtype()
                                          : lies_within(zero, limit(-INFINITY), limit(INFINITY));
  return fits ? std::optional(Codes{bytes, zero, {}}) : std::nullopt;
}

}  // namespace

std::optional<Codes> codes_of(Value value, int moves) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): adding nodes moves the original
  const Node node = value.node();
  const auto* how = node.as<View>();
  if (node.is<Reshape>() || (how != nullptr && how->fill == 0)) {
    const std::optional<Codes> inner =
        moves > 0 ? codes_of(value.operand(0), moves - 1) : std::nullopt;
    if (!inner) return std::nullopt;
    return how != nullptr ? viewed(*inner, node.shape(), how->access)
                          : reshaped(*inner, node.shape());
  }
  if (is_widened_byte(value)) return Codes{value.operand(0), {}, {}};
  if (!node.is<Elementwise>() || value.operand(0).shape() != node.shape()) return std::nullopt;
  if (node.applies(ScalarOp::sub)) return less_zero(value.operand(0), value.operand(1));
  if (!node.applies(ScalarOp::mul) || node.type.dtype != DType::float32) return std::nullopt;
  const Value steps = value.operand(0);
  if (!steps.node().applies(ScalarOp::cast) || steps.operand(0).dtype() != DType::int32 ||
      steps.operand(0).shape() != node.shape() || !is_modest(value.operand(1))) {
    return std::nullopt;
  }
  std::optional<Codes> codes = codes_of(steps.operand(0), moves);
  if (codes) codes->scale = value.operand(1);
  return codes;
}

std::optional<Extents> channels_of(Value sums) {
  constexpr int most_corrections = 4;
  for (int step = 0; step < most_corrections &&
                     (sums.node().applies(ScalarOp::sub) || sums.node().applies(ScalarOp::add));
       ++step) {
    sums = sums.operand(0);
  }
  if (!has_byte_factors(sums.builder->graph, sums.node())) return std::nullopt;
  Extents shape = sums.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is_open() || !uses(sums.node().as<Contraction>()->right, axis)) shape[axis] = 1;
  }
  return shape;
}

bool widens_bytes(const Graph& graph) {
  return std::ranges::any_of(graphs_in(graph), [](const Graph* part) {
    return std::ranges::any_of(part->nodes(),
                               [&](const Node& node) { return is_widened_byte(*part, node); });
  });
}

bool lies_within(Value value, double low, double high) {
  const auto* constant = value.node().as<Constant>();
  for (int64_t i = 0; constant != nullptr && i < constant->value.size(); ++i) {
    if (!(constant->value.at(i) >= low && constant->value.at(i) <= high)) return false;
  }
  return constant != nullptr;
}

}  // namespace veritune
