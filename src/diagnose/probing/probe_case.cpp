#include "diagnose/probing/probe_case.h"

#include <algorithm>

#include "diagnose/causes/precisions.h"
#include "diagnose/judge/judge.h"
#include "reference/elementwise.h"
#include "reference/hazards.h"

namespace veritune::diagnose {

ProbeCase::ProbeCase(const Model& model, const NamedTensors& inputs, bool derives_bounds)
    : case_(Case::of(model, admitted(model.inputs(), inputs))) {
  if (derives_bounds) case_.oracle().derive_bounds();
}

std::vector<ProbeCase::Expected> ProbeCase::expected() {
  std::vector<Expected> all;
  for (const Output& output : case_.graph().outputs()) {
    const Tolerance& tolerance = case_.oracle().tolerance(all.size());
    const Tensor limits({DType::float64, tolerance.right().shape()});
    std::ranges::copy(tolerance.limits(), limits.elements<double>().begin());
    for (int64_t i = 0; i < limits.size(); ++i) {
      if (tolerance.is_open(i)) limits.elements<double>()[i] = HUGE_VAL;
    }
    all.push_back({output.name, tolerance.right(), limits, tolerance.allowed(), tolerance.scale()});
  }
  return all;
}

double ProbeCase::severity(const NamedTensors& result) {
  double worst = 0;
  size_t position = 0;
  for (const Output& output : case_.graph().outputs()) {
    const Tolerance& tolerance = case_.oracle().tolerance(position++);
    const auto found = result.find(output.name);
    if (found == result.end() || found->second.shape() != tolerance.right().shape()) {
      return HUGE_VAL;
    }
    worst = std::max(worst, tolerance.distance(found->second).severity);
  }
  return worst;
}

std::optional<NamedTensors> ProbeCase::narrowed(std::string_view format) {
  const int bits = format == "float32" ? 23 : format == "bf16" ? 7 : 10;
  const std::optional<Run> run =
      experiment_with({format, bits, Precision::Scope::tensors}, case_.oracle()).run();
  if (!run) return std::nullopt;
  NamedTensors result;
  for (size_t i = 0; i < run->size(); ++i) result[case_.graph().outputs()[i].name] = (*run)[i];
  return result;
}

bool ProbeCase::leaves_range(double least, double most) {
  const Oracle& oracle = case_.oracle();
  bool leaves = false;
  const auto watch = [&](const reference::Evaluated& it) {
    if (!is_float(it.result.dtype()) || it.graph.is_constant(it.value)) return it.result;
    const Tensor values = reference::cast(it.result, DType::float64);
    const double peak = largest_finite(values.elements<double>());
    leaves = leaves || peak > most || (peak > 0 && peak < least);
    return it.result;
  };
  oracle.attempt(oracle.widened().graph(), oracle.inputs(), reference::Mode::wide, watch);
  return leaves;
}

Judgement ProbeCase::judge(const NamedTensors& result, bool seeks_causes) {
  return judge_outputs(case_.oracle(), result,
                       seeks_causes ? Standpoint::trusted_inputs : Standpoint::probe);
}

bool ProbeCase::can_trap() const {
  const auto divides_integers = [](const Graph* graph) {
    return std::ranges::any_of(graph->nodes(), [](const Node& node) {
      return is_integer(node.type.dtype) &&
             (node.applies(ScalarOp::div) || node.applies(ScalarOp::rem));
    });
  };
  if (std::ranges::none_of(graphs_in(case_.graph()), divides_integers)) return false;
  return std::ranges::any_of(reference::trace_undefined(case_.graph(), case_.inputs()).hazards,
                             &reference::Hazard::traps);
}

}  // namespace veritune::diagnose
