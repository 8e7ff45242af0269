#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "graph/graph.h"

namespace veritune::onnx {

inline constexpr int64_t oldest_opset = 7;
inline constexpr int64_t newest_opset = 29;

Graph import_model(std::string_view content, const InputShapes& shapes,
                   const std::optional<std::filesystem::path>& path);

}  // namespace veritune::onnx
