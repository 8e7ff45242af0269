#include "cli/commands/commands.h"
#include "cli/io/options.h"
#include "cli/io/subject.h"
#include "cli/io/summary.h"

namespace veritune::cli {

Report compile_command(const Arguments& arguments) {
  Report report;
  const ModelSubject subject = read_subject(arguments);
  const CompileOptions options = compile_options(arguments);
  finish_compiling(arguments, options, subject.compiled(options)->compiled(), report);
  return report;
}

}  // namespace veritune::cli
