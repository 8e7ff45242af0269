// The judge calls Python's functions as kernels, so the package does this command's work.
#include "cli/commands/commands.h"
#include "cli/io/python.h"

namespace veritune::cli {

Report judge_command(const Arguments& arguments) {
  const std::vector<InputRanges> variants = parse_ranges(arguments.shapes);
  Json shapes = Json::array();
  for (const InputRanges& variant : variants) {
    Json& own = shapes.emplace_back(Json::object());
    for (const auto& [name, ranges] : variant) {
      own[name] = Json::array();
      for (const Extent::Bounds& range : ranges) own[name].push_back({range.low, range.high});
    }
  }
  Json request{{"reference", arguments.file},       {"kernel", arguments.kernel},
               {"inputs", arguments.inputs},        {"shapes", shapes},
               {"domain", arguments.domains},       {"script", arguments.script},
               {"seed", arguments.seed.value_or(0)}};
  if (!arguments.runner_limit.empty()) {
    request["time_limit"] = parse_seconds(arguments.runner_limit);
  }
  hand_to_python(arguments, request);
}

}  // namespace veritune::cli
