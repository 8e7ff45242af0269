#include "cli/commands/commands.h"
#include "cli/io/options.h"
#include "cli/io/subject.h"
#include "cli/io/summary.h"
#include "cli/io/table.h"
#include "session/audit.h"
#include "support/log.h"

namespace veritune::cli {
namespace {

/// One for each variant or part.
std::vector<Audit> run_audits(const Arguments& arguments) {
  std::vector<Audit> audits;
  if (!names_artifact(arguments)) {
    const ModelSubject subject = read_subject(arguments);
    for (const Graph& graph : subject.graphs()) {
      const bool has_inputs = subject.inputs && subject.ranges.empty() &&
                              shapes_of(*subject.inputs) == subject.variants[audits.size()];
      audits.push_back(
          audit(graph, compile_options(arguments), has_inputs ? subject.inputs : std::nullopt));
    }
    return audits;
  }
  if (!arguments.inputs.empty()) {
    throw InputError(
        "--inputs needs the model itself: an artifact knows the answer to its own inputs only");
  }
  for (const auto& artifact : read_artifacts(arguments)) {
    report_fallbacks(*artifact, arguments.strict);
    if (!artifact->model().outputs.empty()) {
      audits.push_back(audit(artifact, compile_options(arguments)));
    }
  }
  return audits;
}

void add_hazard(const reference::Hazard& hazard, Report& report) {
  warn(to_string(hazard));
  report.json["hazards"].push_back({{"node", hazard.node},
                                    {"what", hazard.what},
                                    {"element", hazard.element},
                                    {"count", hazard.count},
                                    {"outputs", hazard.outputs}});
}

}  // namespace

Report check_command(const Arguments& arguments) {
  Report report{{{"kernels", Json::array()}, {"hazards", Json::array()}}};
  std::vector<std::vector<std::string>> rows{{"kernel", "verdict", "detail"}};
  std::vector<Compiled> parts;
  std::vector<ModelVerdict> verdicts;
  for (const Audit& result : run_audits(arguments)) {
    const format::ModelT& model = result.artifact->model();
    for (size_t i = 0; i < result.kernels.size(); ++i) {
      const auto& [description, schedule, verdict] = result.kernels[i];
      report.json["kernels"].push_back({{"kernel", description},
                                        {"schedule", schedule},
                                        {"verdict", verdict.outcome},
                                        {"detail", verdict.detail}});
      const bool is_on_cpu = format::has_fallen_back(model, *model.kernels.at(i));
      rows.push_back(
          {description + (is_on_cpu ? ", on the CPU" : ""), verdict.outcome, verdict.detail});
    }
    for (const reference::Hazard& hazard : result.hazards) add_hazard(hazard, report);
    parts.push_back({result.artifact, result.model, result.reproducers});
    verdicts.push_back(result.model);
    if (result.has_finding()) report.status = Exit::finding;
  }
  report.json["check"] = to_json(worst_of(verdicts));
  report.text = fmt::format("{}\non {}, {}", table(rows), device_of(parts.at(0).artifact->model()),
                            to_text(worst_of(verdicts)));
  add_provenance(parts, report);
  return report;
}

}  // namespace veritune::cli
