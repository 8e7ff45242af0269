#include "cli/common.h"
#include "compile/audit.h"

namespace veritune::cli {
namespace {

Audit run_audit(const Arguments& arguments) {
  const std::optional<NamedTensors> inputs = read_inputs(arguments, declared_inputs(arguments));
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
  const format::ModelT& model = result.artifact->model();
  Report report{{{"device", device_of(model)}}};
  std::vector<std::vector<std::string>> rows{{"kernel", "verdict", "detail"}};
  for (const auto& [description, schedule, verdict] : result.kernels) {
    report.json["kernels"].push_back({{"kernel", description},
                                      {"schedule", schedule},
                                      {"verdict", verdict.outcome},
                                      {"detail", verdict.detail}});
    const bool is_on_cpu = format::has_fallen_back(model, *model.kernels.at(rows.size() - 1));
    rows.push_back(
        {description + (is_on_cpu ? ", on the CPU" : ""), verdict.outcome, verdict.detail});
  }
  report.json["check"] = to_json(result.model);
  report.json["fallbacks"] = fallbacks_of(*result.artifact);
  report.text = fmt::format("{}\non {}, {}", table(rows), device_of(model), to_text(result.model));
  add_reproducers(result.reproducers, report);
  if (result.has_finding()) report.status = Exit::finding;
  return report;
}

}  // namespace veritune::cli
