#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "cli/arguments.h"

namespace veritune::cli {

using Json = nlohmann::ordered_json;

enum class Exit : uint8_t { fine = 0, finding = 1, bad_input = 2, failure = 3, interrupted = 130 };

/// What a command has to say, in both forms.
struct Report {
  Json json = Json::object();
  std::string text;
  Exit status = Exit::fine;
};

Report tune_command(const Arguments& arguments);
Report compile_command(const Arguments& arguments);
Report run_command(const Arguments& arguments);
Report bench_command(const Arguments& arguments);
Report check_command(const Arguments& arguments);
Report diagnose_command(const Arguments& arguments);
Report reduce_command(const Arguments& arguments);
Report inspect_command(const Arguments& arguments);
Report agent_command(const Arguments& arguments);
Report devices_command(const Arguments& arguments);
Report operators_command(const Arguments& arguments);

}  // namespace veritune::cli
