#include "cli/commands/commands.h"
#include "cli/io/outputs.h"
#include "cli/io/results.h"
#include "cli/io/subject.h"
#include "cli/io/summary.h"
#include "tensor/io/npz.h"

namespace veritune::cli {

Report run_command(const Arguments& arguments) {
  require_labels(arguments);
  const auto [session, inputs] = open_runnable(arguments);
  if (arguments.seed) session->seed(*arguments.seed);
  const Session::Outputs outputs = session->run(inputs.value_or(NamedTensors()));

  Report report;
  add_provenance(session->compiled(), report);
  // The results are safe before anything can be found wrong with the labels.
  if (!arguments.output.empty()) write_npz(arguments.output, {outputs.begin(), outputs.end()});
  add_results(arguments, outputs, report);
  if (!arguments.output.empty()) add_written("output", arguments.output, report);
  return report;
}

}  // namespace veritune::cli
