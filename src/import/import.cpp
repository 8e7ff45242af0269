#include "import/import.h"

#include "graph/text.h"
#include "import/onnx_model.h"
#include "support/files.h"

namespace veritune {

Graph read_model(const std::filesystem::path& path, const InputShapes& shapes) {
  return parse_model(as_text(read_file(path).bytes()), shapes, path);
}

Graph parse_model(std::string_view content, const InputShapes& shapes,
                  const std::optional<std::filesystem::path>& path) {
  if (!is_graph_text(content)) return onnx::import_model(content, shapes, path);
  Graph graph = parse_graph(content);
  require_shapes(input_signature(graph), shapes);
  return graph;
}

}  // namespace veritune
