#pragma once

#include <filesystem>

#include "tensor/tensor.h"

namespace veritune {

/// NumPy's archive of named arrays, compressed or not.
NamedTensors read_npz(const std::filesystem::path& path);
void write_npz(const std::filesystem::path& path, const NamedTensors& tensors);

}  // namespace veritune
