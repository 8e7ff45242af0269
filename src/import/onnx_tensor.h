#pragma once

#include <filesystem>
#include <optional>

#include "onnx-ml.pb.h"
#include "tensor/tensor.h"

namespace veritune::onnx {

/// `model` is the file that the tensor came from, beside which its external data must lie.
/// Given the `owner` of `source`, the tensor shares its memory where it can.
Tensor convert_tensor(const proto::TensorProto& source,
                      const std::optional<std::filesystem::path>& model,
                      const std::shared_ptr<const void>& owner = nullptr);

}  // namespace veritune::onnx
