#include "cli/common.h"
#include "compile/audit.h"

namespace veritune::cli {
namespace {

Audit run_audit(const Arguments& arguments) {
  const std::optional<NamedTensors> inputs = read_inputs(arguments);
  if (!names_artifact(arguments)) {
    return audit(read_graph(arguments, inputs), compile_options(arguments), inputs);
  }
  if (inputs) {
    throw InputError(
        "--inputs needs the model itself: an artifact knows the answer to its own inputs only");
  }
  const auto artifact = read_artifact(arguments);
  report_fallbacks(*artifact, arguments.strict);
  return audit(artifact, compile_options(arguments));
}

}  // namespace

Report check_command(const Arguments& arguments) {
  const Audit result = run_audit(arguments);
  Report report;
  std::vector<std::vector<std::string>> rows{{"kernel", "verdict", "detail"}};
  for (const auto& [description, schedule, verdict] : result.kernels) {
    report.json["kernels"].push_back({{"kernel", description},
                                      {"schedule", schedule},
                                      {"verdict", verdict.outcome},
                                      {"detail", verdict.detail}});
    rows.push_back({description, verdict.outcome, verdict.detail});
  }
  report.json["check"] = to_json(result.model);
  report.json["fallbacks"] = fallbacks_of(*result.artifact);
  report.text = table(rows) + "\n" + to_text(result.model);
  add_reproducers(result.reproducers, report);
  if (result.has_finding()) report.status = Exit::finding;
  return report;
}

}  // namespace veritune::cli
