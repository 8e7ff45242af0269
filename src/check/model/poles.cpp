#include "check/model/poles.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "reference/elementwise.h"

namespace veritune {
namespace {

/// The position of the operand that has a pole, unless that is a constant.
std::optional<size_t> operand_with_pole(const Graph& graph, const Node& node) {
  const bool divides = node.applies(ScalarOp::div) || node.applies(ScalarOp::rem);
  const bool has_pole = divides || node.applies(ScalarOp::log) || node.applies(ScalarOp::log1p) ||
                        node.applies(ScalarOp::sqrt) || node.applies(ScalarOp::pow);
  const size_t position = divides ? 1 : 0;
  if (!has_pole || !is_float(node.type.dtype) || graph.is_constant(node.operands[position])) {
    return std::nullopt;
  }
  return position;
}

/// Nothing if no element is within reach of the pole.
std::optional<Tensor> moved_to_pole(const Node& node, const Tensor& noisy, const Tensor& wide,
                                    double reach) {
  const Tensor own = reference::cast(noisy, DType::float64);
  const Tensor right = reference::cast(wide, DType::float64);
  const std::span<double> owns = own.elements<double>(), rights = right.elements<double>();
  const double pole = node.applies(ScalarOp::log1p) ? -1 : 0;
  // A root fails only beyond zero, where an operand such as a magnitude can never get.
  const bool crosses = (node.applies(ScalarOp::sqrt) || node.applies(ScalarOp::pow)) &&
                       std::ranges::any_of(owns, [](double x) { return x < 0; });
  const double beyond = noisy.dtype() == DType::float32
                            ? -std::numeric_limits<float>::denorm_min()
                            : -std::numeric_limits<double>::denorm_min();
  const Tensor moved(own.type());
  const std::span<double> moveds = moved.elements<double>();
  bool has_moved = false;
  for (size_t i = 0; i < owns.size(); ++i) {
    const double error = std::abs(owns[i] - rights[i]);
    const double target = crosses && rights[i] >= 0 ? beyond : pole;
    const bool is_near =
        std::isfinite(error) && rights[i] != target && std::abs(rights[i] - pole) < reach * error;
    moveds[i] = is_near ? target : owns[i];
    has_moved = has_moved || is_near;
  }
  return has_moved ? std::optional(reference::cast(moved, noisy.dtype())) : std::nullopt;
}

}  // namespace

Poles::Poles(const Graph& model, const LimitedRuns& runner) {
  const auto has_poles = [](const Graph* graph) {
    return std::ranges::any_of(graph->nodes(), [&](const Node& node) {
      return operand_with_pole(*graph, node).has_value();
    });
  };
  if (std::ranges::none_of(graphs_in(model), has_poles)) return;
  runner.wide([&](const reference::Evaluated& it) {
    if (const std::optional<size_t> position = operand_with_pole(it.graph, it.node())) {
      wide_operands_[{&it.graph, it.value}].push_back(it.operands[*position]);
    }
    return it.result;
  });
}

reference::Interception Poles::attracting(reference::Interception disturb, double reach) {
  return [this, disturb = std::move(disturb), reach,
          visits = std::map<Site, size_t>()](const reference::Evaluated& it) mutable {
    const std::optional<size_t> position = operand_with_pole(it.graph, it.node());
    const auto wide = wide_operands_.find({&it.graph, it.value});
    if (!position || wide == wide_operands_.end()) return disturb(it);
    // A loop may go round more often here than in the wide run.
    const size_t visit = visits[wide->first]++;
    if (visit >= wide->second.size()) return disturb(it);
    const std::optional<Tensor> moved =
        moved_to_pole(it.node(), it.operands[*position], wide->second[visit], reach);
    if (!moved) return disturb(it);
    was_reached_ = true;
    std::vector<Tensor> operands(it.operands.begin(), it.operands.end());
    operands[*position] = *moved;
    const Tensor result = reference::evaluate_node(it.node(), operands, reference::Mode::blocked);
    return disturb({it.graph, it.value, operands, result});
  };
}

}  // namespace veritune
