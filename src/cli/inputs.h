// What --inputs names. docs/inputs.md lists the forms.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "cli/arguments.h"
#include "import/declaration.h"

namespace veritune::cli {

/// The tensors as a model with these `inputs` takes them. Nothing if --inputs was not given.
std::optional<NamedTensors> read_inputs(const Arguments& arguments, const Declarations& inputs);

/// Every file that --inputs and --labels may read, whatever the model's inputs are called.
std::vector<std::filesystem::path> input_files(const Arguments& arguments);

}  // namespace veritune::cli
