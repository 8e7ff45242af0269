// The files in which ONNX's tests and model zoo keep their inputs.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "import/onnx/declaration.h"
#include "support/os/files.h"

namespace veritune::onnx {

/// The whole file, unless it is more than protobuf reads.
Pages read_message(const InputFile& file);

/// The name in a serialised tensor, sequence or optional, which may be empty. Nothing if `content`
/// is none of these. The last two look like much else, so they count only if `inputs` has such a
/// one.
std::optional<std::string> stored_name(std::string_view content, const Declarations& inputs);

/// What `content` holds, named for `input`: one tensor, or any number for a sequence or an
/// optional. External data is looked for beside `path`.
NamedTensors decode_value(std::string_view content, const Declaration& input,
                          const std::optional<std::filesystem::path>& path = std::nullopt);

/// The files input_N.pb by their N, in `folder` or else in its test_data_set_0.
std::map<size_t, std::filesystem::path> test_data_files(const std::filesystem::path& folder);

/// Each file goes to the input whose name it holds, else to the Nth required one.
NamedTensors read_test_data(const std::filesystem::path& folder, const Declarations& inputs);

}  // namespace veritune::onnx
