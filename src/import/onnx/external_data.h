// Tensors whose elements lie in other files than the model's.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "onnx-ml.pb.h"
#include "support/os/files.h"
#include "tensor/tensor.h"

namespace veritune::onnx {

struct ExternalData {
  std::map<const proto::TensorProto*, Tensor> tensors;
  std::vector<FileVersion> files;
};

/// Those that something in the model names, at any depth.
std::vector<const proto::TensorProto*> external_tensors(const proto::ModelProto& model);

/// From the folder of the `model` file. Nothing is read until all of it has been found.
ExternalData read_external_data(const std::vector<const proto::TensorProto*>& sources,
                                const std::optional<std::filesystem::path>& model);

}  // namespace veritune::onnx
