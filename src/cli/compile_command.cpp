#include "cli/common.h"
#include "cli/subject.h"

namespace veritune::cli {

Report compile_command(const Arguments& arguments) {
  require_output(arguments, ".vtm");
  Report report;
  const ModelSubject subject = read_subject(arguments);
  const CompileOptions options = compile_options(arguments);
  finish_compiling(arguments, options, subject.compiled(options)->compiled(), report);
  return report;
}

}  // namespace veritune::cli
