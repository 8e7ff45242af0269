#pragma once

#include "cli/io/arguments.h"
#include "cli/io/report.h"

namespace veritune::cli {

Report tune_command(const Arguments& arguments);
Report compile_command(const Arguments& arguments);
Report run_command(const Arguments& arguments);
Report generate_command(const Arguments& arguments);
Report bench_command(const Arguments& arguments);
Report check_command(const Arguments& arguments);
Report diagnose_command(const Arguments& arguments);
Report reduce_command(const Arguments& arguments);
Report judge_command(const Arguments& arguments);
Report inspect_command(const Arguments& arguments);
Report agent_command(const Arguments& arguments);
Report devices_command(const Arguments& arguments);
Report operators_command(const Arguments& arguments);

}  // namespace veritune::cli
