// What `run` says of a model's outputs.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/io/arguments.h"
#include "cli/io/report.h"

namespace veritune::cli {

/// One label a line, in UTF-8. Spaces around a label, and empty lines at the end, do not count.
std::vector<std::string> parse_labels(std::string_view text);

/// Fails before the work, not after it, if --labels names no list of labels.
void require_labels(const Arguments& arguments);

/// Adds each output's type and first elements, and with --top or --labels its best classes.
void add_results(const Arguments& arguments,
                 const std::vector<std::pair<std::string, Tensor>>& outputs, Report& report);

}  // namespace veritune::cli
