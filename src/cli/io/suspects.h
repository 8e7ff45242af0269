// What --result and --runner name.
#pragma once

#include "cli/io/arguments.h"
#include "diagnose/diagnose.h"

namespace veritune::cli {

/// The model, with the inputs that it needs.
std::pair<Model, NamedTensors> read_model_and_inputs(const Arguments& arguments);

/// From "[LABEL=]RUNNER". By default the label is the runner's name, or "runner" for a command.
std::pair<std::string, diagnose::Runner> open_runner(const Arguments& arguments,
                                                     const std::string& text);

/// The results, and then the runners.
std::vector<diagnose::Suspect> read_suspects(const Arguments& arguments, const Model& model);

}  // namespace veritune::cli
