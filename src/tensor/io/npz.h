#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "support/os/output_file.h"
#include "tensor/tensor.h"

namespace veritune {

bool is_npz(std::string_view content);

/// NumPy's archive of named arrays, compressed or not.
NamedTensors decode_npz(std::string_view content);
std::string encode_npz(const NamedTensors& tensors);

/// Without holding the whole file in memory.
NamedTensors read_npz(const InputFile& file);

/// Not just any zip archive, which a PyTorch checkpoint or a Keras model is too.
extern const FileKind npz_file;

/// As `write_output` does.
void write_npz(const std::filesystem::path& path, const NamedTensors& tensors);

}  // namespace veritune
