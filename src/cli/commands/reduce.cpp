#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/io/interruption.h"
#include "cli/io/suspects.h"
#include "report/bug_report.h"
#include "support/cancellation.h"
#include "support/log.h"
#include "support/text.h"

namespace veritune::cli {

Report reduce_command(const Arguments& arguments) {
  const auto [model, inputs] = read_model_and_inputs(arguments);
  diagnose::ReduceOptions options;
  if (!arguments.runners.empty()) {
    options.runner = open_runner(arguments, arguments.runners[0]).second;
  }
  if (arguments.calls) options.most_calls = *arguments.calls;
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  options.on_progress = [&](int64_t calls, const diagnose::Submodel& best) {
    if (on_terminal) {
      print_diagnostic(fmt::format("\r\033[Krun {}: {}", calls, report::text_of(measure(best))));
    }
  };

  Report report;
  const auto keep = [&](const diagnose::Reduction& reduction) {
    if (on_terminal) print_diagnostic("\r\033[K");
    report::write_reduction(arguments.output, reduction);
    const diagnose::Judgement& finding = reduction.outcome.judgement;
    report.json = report::json_of(reduction);
    report.json["output"] = arguments.output;
    report.text =
        fmt::format("{}: {}\nfrom {}\nto {}\nin {}{}\nwrote {}\n", name_of(finding.verdict),
                    finding.summary, report::text_of(reduction.original),
                    report::text_of(measure(reduction.submodel)), counted(reduction.calls, "run"),
                    reduction.is_complete ? "" : ", before it was done", arguments.output);
  };
  const CancellationScope cancellation(note_interruptions());
  try {
    diagnose::reduce(model, inputs, options, keep);
  } catch (const Cancelled&) {
    if (report.text.empty()) throw;
    report.status = Exit::interrupted;
  }
  return report;
}

}  // namespace veritune::cli
