#include "cli/commands/commands.h"
#include "cli/io/options.h"
#include "cli/io/subject.h"
#include "cli/io/summary.h"

namespace veritune::cli {
namespace {

std::vector<Compiled> compile_subject(const Arguments& arguments, CompileOptions options) {
  try {
    // Most models have one variant, and pass at the first attempt.
    const ModelSubject subject = read_subject(arguments);
    options.consumes_weights =
        !subject.inputs && subject.variants.size() + subject.ranges.size() == 1;
    return subject.compiled(options)->compiled();
  } catch (const WeightsConsumed&) {
    options.consumes_weights = false;
    return read_subject(arguments).compiled(options)->compiled();
  }
}

}  // namespace

Report compile_command(const Arguments& arguments) {
  Report report;
  const CompileOptions options = compile_options(arguments);
  finish_compiling(arguments, options, compile_subject(arguments, options), report);
  return report;
}

}  // namespace veritune::cli
