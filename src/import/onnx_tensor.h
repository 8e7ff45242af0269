#pragma once

#include <filesystem>
#include <optional>

#include "onnx-ml.pb.h"
#include "tensor/tensor.h"

namespace veritune::onnx {

/// `model` is the file that the tensor came from, beside which its external data must lie.
Tensor convert_tensor(const proto::TensorProto& source,
                      const std::optional<std::filesystem::path>& model);

}  // namespace veritune::onnx
