#include "diagnose/oracle/narrow_bounds.h"

#include "check/kernel/bounded.h"
#include "diagnose/oracle/rounding.h"
#include "reference/elementwise.h"
#include "support/statistics.h"

namespace veritune::diagnose {
namespace {

/// A run may round here or not, so the value stays and its bound grows.
Bounded with_rounding(const Bounded& exact, DType narrow) {
  const Tensor own = bounds::error_of(exact);
  const Tensor grown(own.type());
  const double roundoff = std::ldexp(0.5, -mantissa_of(narrow));
  const double least = narrow == DType::float16 ? 0x1p-25 : 0x1p-126;
  std::ranges::transform(bounds::elements(exact.value), bounds::elements(own),
                         bounds::elements(grown).begin(), [&](double x, double error) {
                           if (error == 0 && stored_as(narrow, x) == x) return 0.0;
                           const double most = std::abs(x) + error;
                           return std::isfinite(stored_as(narrow, most))
                                      ? error + std::max(roundoff * most, least)
                                      : bounds::infinity;
                         });
  return bounds::with_error(exact.value, grown);
}

Bounded bounded_node(const Node& node, std::span<const Bounded> operands) {
  Bounded result = evaluate_bounded(node, operands);
  if (result.error && (node.is<Reshape>() || node.is<Concat>())) {
    Node mover = node;
    mover.type.dtype = DType::float64;
    result.error = bounds::evaluate(mover, bounds::each(operands, bounds::error_of));
  }
  return result;
}

/// Twice the bound admits truncation. The floor is for approximations, such as those of tanh, that
/// promise an absolute error only.
std::vector<double> bounds_around(const Tensor& right, const Bounded& derived) {
  const std::span<double> wanted = bounds::elements(right);
  const double floor = 0x1p-19 * std::max(largest_finite(wanted), 1.0);
  const Tensor error = bounds::error_of(derived);
  const std::span<double> values = bounds::elements(derived.value),
                          errors = bounds::elements(error);
  std::vector<double> limits(wanted.size());
  for (size_t i = 0; i < limits.size(); ++i) {
    const double limit = 2 * errors[i] + std::abs(values[i] - wanted[i]) + floor;
    limits[i] = std::isnan(limit) ? bounds::infinity : limit;
  }
  return limits;
}

}  // namespace

std::vector<std::vector<double>> narrow_bounds(const Widened& widened,
                                               std::span<const Tensor> inputs,
                                               std::span<const Tensor> right) {
  const Graph& graph = widened.graph();
  const auto is_coarse = [&](const Output& it) { return widened.role(it.value).is_coarse; };
  const auto is_unbounded = [](const Node& node) {
    return node.is<Repeat>() || is_narrow(node.type.dtype);
  };
  if (std::ranges::none_of(graph.outputs(), is_coarse) ||
      std::ranges::any_of(graph.nodes(), is_unbounded)) {
    return {};
  }
  const std::vector<Tensor> converted = widened.convert(inputs);
  const std::vector<std::vector<ValueId>> users = users_of(graph);
  const std::vector<bool> is_output = output_flags(graph);
  std::vector<Bounded> all(graph.size());
  std::optional<DType> format;
  auto next_input = converted.begin();
  for (ValueId value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    if (node.is<Input>()) {
      all[value].value = reference::held_in(reference::Mode::wide, *next_input++);
      format = format ? format : widened.role(value).narrows_to;
      continue;
    }
    std::vector<Bounded> operands;
    for (const ValueId operand : node.operands) operands.push_back(all[operand]);
    for (const ValueId operand : node.operands) {
      if (users[operand].back() == value && !is_output[operand]) all[operand] = {};
    }
    // Matrix units take their operands in 16 bits, such as the weights that attention gives.
    for (Bounded& operand : operands) {
      if (format && node.is<Contraction>() && bounds::is_continuous(operand.value)) {
        operand = with_rounding(operand, *format);
      }
    }
    all[value] = node.is<Require>() ? operands[0] : bounded_node(node, operands);
    const bool is_product = node.is<Contraction>() && bounds::is_continuous(all[value].value);
    if (const auto narrow = is_product ? format : widened.role(value).narrows_to) {
      all[value] = with_rounding(all[value], *narrow);
    }
  }
  std::vector<std::vector<double>> limits;
  for (const Output& output : graph.outputs()) {
    const Bounded& derived = all[output.value];
    limits.push_back(bounds::is_continuous(derived.value)
                         ? bounds_around(right[limits.size()], derived)
                         : std::vector<double>());
  }
  return limits;
}

}  // namespace veritune::diagnose
