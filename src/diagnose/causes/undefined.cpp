
#include "diagnose/causes/causes.h"
#include "reference/elementwise.h"
#include "reference/hazards.h"
#include "support/text.h"

namespace veritune::diagnose {
namespace {

/// Floats are defined everywhere, so a model of nothing else is spared the run.
bool can_be_undefined(const Graph& model) {
  for (const Graph* graph : graphs_in(model)) {
    for (const Node& node : graph->nodes()) {
      const bool computes = !node.is<Constant>() && !node.is<Input>() && !node.is<Reshape>();
      if (node.is<Scatter>() || (computes && is_integer(node.type.dtype))) return true;
    }
  }
  return false;
}

/// The hazards that have touched an element which differs.
uint64_t marks_of_errors(const Tolerance& tolerance, const Tensor& actual, const Tensor& marks) {
  const std::vector<double> errors = tolerance.errors(actual);
  uint64_t all = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (std::abs(errors[i]) > tolerance.limit_for(tolerance.right().at(i))) {
      all |= marks.elements<uint64_t>()[i];
    }
  }
  return all;
}

}  // namespace

std::optional<std::string> remark_on_undefined(const Oracle& oracle) {
  if (!can_be_undefined(oracle.model())) return std::nullopt;
  for (const reference::Hazard& hazard :
       reference::trace_undefined(oracle.model(), oracle.inputs()).hazards) {
    if (hazard.outputs.empty()) continue;
    return fmt::format("Another runtime may differ, since ONNX leaves part of {} open: in {}, {}.",
                       quote(hazard.outputs[0]), hazard.node, hazard.what);
  }
  return std::nullopt;
}

Explanation by_undefined_behavior(const Oracle& oracle, Departures& departures) {
  if (!can_be_undefined(oracle.model())) return {};
  const auto [hazards, marks] = reference::trace_undefined(oracle.model(), oracle.inputs());
  Explanation explanation;
  uint64_t seen = 0;
  for (auto& [output, actual] : departures) {
    const auto found = marks.find(oracle.model().outputs()[output].name);
    if (found == marks.end()) continue;
    const Tolerance& tolerance = oracle.tolerance(output);
    seen |= marks_of_errors(tolerance, actual, found->second);
    actual = reference::apply(
        ScalarOp::select,
        std::array{reference::cast(found->second, DType::boolean), tolerance.right(),
                   reference::cast(actual, tolerance.right().dtype())},
        actual.shape());
    if (!tolerance.distance(actual).departs()) explanation.explained.insert(output);
  }

  Judgement& finding = explanation.finding;
  for (const reference::Hazard& hazard : hazards) {
    if ((hazard.mark & seen) == 0) continue;
    finding.evidence.push_back(
        fmt::format("In {}, {}: first at element {}, {} in all. ONNX leaves the result open there.",
                    hazard.node, hazard.what, to_string(hazard.element), hazard.count));
    if (finding.tensor) continue;
    finding.verdict = Verdict::undefined_behavior;
    finding.cause = hazard.what;
    finding.tensor = hazard.tensor;
    finding.summary = fmt::format("it differs only where ONNX leaves the result open, from {} on",
                                  quote(hazard.tensor));
    finding.next_step = fmt::format(
        "The runtime is not at fault. Change the model or its inputs so that {} stays within what "
        "ONNX defines. `veritune reduce` with no runner shrinks the model to that node.",
        hazard.node);
  }
  if (!finding.tensor) return {};
  if (explanation.explained.size() < departures.size()) {
    finding.evidence.emplace_back(
        "The elements that this reaches are not held against the result.");
  }
  return explanation;
}

}  // namespace veritune::diagnose
