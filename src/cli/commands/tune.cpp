#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/io/interruption.h"
#include "cli/io/options.h"
#include "cli/io/outputs.h"
#include "cli/io/subject.h"
#include "cli/io/summary.h"
#include "report/tuning_page.h"
#include "support/cancellation.h"
#include "support/log.h"
#include "support/text.h"
#include "tune/tune.h"

namespace veritune::cli {
namespace {

std::string rejections(const TuneProgress& progress) {
  if (progress.rejected.empty()) return "none rejected";
  return "rejected " + join(progress.rejected, ", ", [](const auto& entry) {
           return fmt::format("{} as {}", entry.second, entry.first);
         });
}

/// One line that rewrites itself on a terminal, and a line now and then in a log.
class ProgressDisplay {
 public:
  void show(const TuneProgress& progress) {
    if (progress.seconds < next_) return;
    next_ = progress.seconds + (on_terminal_ ? 0.1 : 10);
    constexpr size_t width = 20;
    const auto filled = static_cast<size_t>(progress.fraction * width);
    const std::string state =
        progress.initial_latency == 0
            ? fmt::format("checking a first schedule for {}", counted(progress.tasks, "kernel"))
            : fmt::format("{} trials, {:.2f} -> {:.2f} ms, {}", progress.trials,
                          progress.initial_latency * 1e3, progress.latency * 1e3,
                          rejections(progress));
    clear();
    print_diagnostic(fmt::format("[{}{}] {:3.0f} s  {}{}", std::string(filled, '#'),
                                 std::string(width - filled, '.'), progress.seconds, state,
                                 on_terminal_ ? "" : "\n"));
  }

  void clear() const {
    if (on_terminal_) print_diagnostic("\r\033[K");
  }

 private:
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  double next_ = 0;
  OnExit clearing_{[this] { clear(); }};
};

Report summary_of(const Tuned& tuned) {
  const TuneProgress& progress = tuned.progress;
  Report report;
  report.json = {{"trials", progress.trials},
                 {"rejected", Json(progress.rejected)},
                 {"earlier_trials", progress.earlier_trials},
                 {"tasks", progress.tasks},
                 {"seconds", progress.seconds},
                 {"check_seconds", tuned.check_seconds},
                 {"initial_latency_ms", progress.initial_latency * 1e3},
                 {"latency_ms", progress.latency * 1e3}};
  report.text = fmt::format("{} trials on {} in {:.0f} s{}, {}\n", progress.trials,
                            counted(progress.tasks, "kernel"), progress.seconds,
                            progress.earlier_trials > 0
                                ? fmt::format(" after {} earlier ones", progress.earlier_trials)
                                : "",
                            rejections(progress));
  if (tuned.compiled) {
    report.text += fmt::format("kernel time {:.3f} ms, from {:.3f} ms\n", progress.latency * 1e3,
                               progress.initial_latency * 1e3);
  }
  return report;
}

/// Compiles what the tuner has left out, and saves it all. False if that is interrupted.
bool deliver(const Arguments& arguments, const CompileOptions& options, const ModelSubject& subject,
             size_t variants, Compiled first, Report& report) {
  try {
    // One graph is all of a model only if no value decides its shapes.
    const bool is_whole = variants == 1 && subject.ranges.empty() &&
                          !subject.model.import(subject.variants[0]).needed_value;
    first.artifact = labelled(*first.artifact, {subject.model.inputs(), subject.model.outputs()});
    finish_compiling(arguments, options,
                     is_whole ? std::vector{first} : subject.compiled(options)->compiled(), report);
    return true;
  } catch (const Cancelled&) {
    return false;
  }
}

}  // namespace

Report tune_command(const Arguments& arguments) {
  TuneOptions tuning{.trials = arguments.trials,
                     .seed = arguments.seed,
                     .measures_roofs = !arguments.report.empty()};
  if (!arguments.budget.empty()) tuning.budget = parse_seconds(arguments.budget);
  const ModelSubject subject = read_subject(arguments);
  const std::vector<Graph> graphs = subject.graphs();

  ProgressDisplay display;
  const WarningScope warnings([&](const std::string& message) {
    display.clear();
    print_diagnostic("warning: " + message + "\n");
  });
  tuning.on_progress = [&](const TuneProgress& progress) {
    display.show(progress);
    return true;
  };
  const CancellationScope cancellation(note_interruptions());
  const CompileOptions options = compile_options(arguments);
  const Tuned tuned = tune(graphs, tuning, options);
  Report report = summary_of(tuned);
  const bool is_finished = tuned.compiled && deliver(arguments, options, subject, graphs.size(),
                                                     *tuned.compiled, report);
  report.json["interrupted"] = !is_finished;
  if (!is_finished) {
    report.text += "interrupted; every finished trial is recorded, and the same command resumes\n";
    add_reproducers(tuned.reproducers, report);
    report.status = Exit::interrupted;
  }
  write_report(
      arguments, [&](const std::string& name) { return report::page_of(tuned, name); }, report);
  return report;
}

}  // namespace veritune::cli
