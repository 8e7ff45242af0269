#include "cli/common.h"

namespace veritune::cli {

Report compile_command(const Arguments& arguments) {
  if (arguments.output.empty()) throw InputError("--output is empty");
  require_output(arguments);
  Report report;
  finish_compiling(arguments, compile(read_graph(arguments), compile_options(arguments)), report);
  return report;
}

}  // namespace veritune::cli
