// What `run` says of a model's outputs.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cli/commands.h"

namespace veritune::cli {

/// Fails before the work, not after it, if --labels names no list of labels.
void require_labels(const Arguments& arguments);

/// Adds each output's type and first elements, and with --top or --labels its best classes.
void add_results(const Arguments& arguments,
                 const std::vector<std::pair<std::string, Tensor>>& outputs, Report& report);

}  // namespace veritune::cli
