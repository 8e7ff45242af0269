#pragma once

#include <filesystem>

#include "import/onnx/declaration.h"

namespace veritune::diagnose {

/// An .npz archive of tensors by name; or for a model with one output, an .npy array or an ONNX
/// tensor.
NamedTensors read_result(const std::filesystem::path& path, const Declarations& outputs);

}  // namespace veritune::diagnose
