#include "cli/common.h"
#include "cli/subject.h"

namespace veritune::cli {

Report compile_command(const Arguments& arguments) {
  require_output(arguments, ".vtm");
  Report report;
  finish_compiling(
      arguments, read_subject(arguments).compiled(compile_options(arguments))->compiled(), report);
  return report;
}

}  // namespace veritune::cli
