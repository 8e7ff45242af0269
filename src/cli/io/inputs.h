// What --inputs names. docs/inputs.md lists the forms.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "cli/io/arguments.h"
#include "import/onnx/declaration.h"

namespace veritune::cli {

/// The tensors as a model with these `inputs` takes them. Nothing if --inputs was not given.
std::optional<NamedTensors> read_inputs(const Arguments& arguments, const Declarations& inputs);

/// The label and the file of "[LABEL=]FILE". By default the label is the file's stem.
std::pair<std::string, std::filesystem::path> split_result(const std::string& text);

/// Every file that the command may read, whatever the model's inputs are called.
std::vector<std::filesystem::path> files_read(const Arguments& arguments);

}  // namespace veritune::cli
