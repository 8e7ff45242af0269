#include "cli/common.h"

namespace veritune::cli {

Report compile_command(const Arguments& arguments) {
  require_output(arguments, ".vtm");
  Report report;
  finish_compiling(arguments, compile(read_graph(arguments), compile_options(arguments)), report);
  return report;
}

}  // namespace veritune::cli
