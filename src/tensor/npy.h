#pragma once

#include <string>
#include <string_view>

#include "tensor/tensor.h"

namespace veritune {

/// NumPy's format for one array. Either byte order and either element order can be read.
Tensor decode_npy(std::string_view content);
std::string encode_npy(const Tensor& tensor);

}  // namespace veritune
