#include "cli/commands/commands.h"
#include "cli/io/interruption.h"
#include "cli/io/outputs.h"
#include "cli/io/suspects.h"
#include "report/diagnosis.h"
#include "support/cancellation.h"

namespace veritune::cli {

Report diagnose_command(const Arguments& arguments) {
  if (arguments.results.empty() && arguments.runners.empty()) {
    throw InputError("there is nothing to judge; give --result LABEL=FILE.npz or --runner");
  }
  const auto [model, inputs] = read_model_and_inputs(arguments);
  const std::vector<diagnose::Suspect> suspects = read_suspects(arguments, model);
  // A runner and its files must not outlive us.
  const CancellationScope cancellation(arguments.runners.empty() ? nullptr : note_interruptions());
  const diagnose::Diagnosis diagnosis = diagnose::diagnose(model, inputs, suspects);
  Report report{report::json_of(diagnosis), report::text_of(diagnosis),
                diagnosis.is_all_correct() ? Exit::fine : Exit::finding};
  write_report(
      arguments, [&](const std::string& name) { return report::page_of(diagnosis, name); }, report);
  return report;
}

}  // namespace veritune::cli
