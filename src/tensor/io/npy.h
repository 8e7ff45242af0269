#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "support/os/files.h"
#include "tensor/tensor.h"

namespace veritune {

bool is_npy(std::string_view content);

/// NumPy's format for one array. Either byte order and either element order can be read.
Tensor decode_npy(std::string_view content);
Tensor read_npy(const InputFile& file);
std::string encode_npy(const Tensor& tensor);

/// The same from a stream of `size` bytes, of which `read` fills its argument with the next.
/// The elements are not read unless the header accounts for all of the stream.
Tensor decode_npy(uint64_t size, const std::function<void(std::span<std::byte>)>& read);

}  // namespace veritune
