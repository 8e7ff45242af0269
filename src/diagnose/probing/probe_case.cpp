#include "diagnose/probing/probe_case.h"

#include <algorithm>

#include "diagnose/causes/precisions.h"
#include "diagnose/judge/judge.h"
#include "diagnose/oracle/rounding.h"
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
    if (found == result.end() || found->second.shape() != tolerance.right().shape())
      return HUGE_VAL;
    worst = std::max(worst, tolerance.distance(found->second).severity);
  }
  return worst;
}

double ProbeCase::severity_in(std::string_view format) {
  const Precision precision{format, format == "bf16" ? 7 : 10, Precision::Scope::tensors};
  const std::optional<Run> run = experiment_with(precision, case_.oracle()).run();
  if (!run) return HUGE_VAL;
  NamedTensors result;
  for (size_t i = 0; i < run->size(); ++i) result[case_.graph().outputs()[i].name] = (*run)[i];
  return severity(result);
}

bool ProbeCase::strains_float16() {
  const Oracle& oracle = case_.oracle();
  bool strains = false;
  const auto watch = [&](const reference::Evaluated& it) {
    if (!is_float(it.result.dtype()) || it.graph.is_constant(it.value)) return it.result;
    const Tensor values = reference::cast(it.result, DType::float64);
    const double peak = largest_finite(values.elements<double>());
    strains = strains || peak > largest_float16 / 4 || (peak > 0 && peak < 0x1p-12);
    return it.result;
  };
  oracle.attempt(oracle.widened().graph(), oracle.inputs(), reference::Mode::wide, watch);
  return strains;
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
