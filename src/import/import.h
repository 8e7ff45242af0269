#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "graph/graph.h"

namespace veritune {

/// Reads an ONNX file, or a graph's text form.
Graph read_model(const std::filesystem::path& path, const InputShapes& shapes = {});

/// The same from memory. External data is looked for beside `path`, and needs it.
Graph parse_model(std::string_view content, const InputShapes& shapes = {},
                  const std::optional<std::filesystem::path>& path = std::nullopt);

}  // namespace veritune
