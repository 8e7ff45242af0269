#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "tensor/tensor.h"

namespace veritune {

bool is_npz(std::string_view content);

/// NumPy's archive of named arrays, compressed or not.
NamedTensors decode_npz(std::string_view content);
std::string encode_npz(const NamedTensors& tensors);

void write_npz(const std::filesystem::path& path, const NamedTensors& tensors);

}  // namespace veritune
