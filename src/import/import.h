#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "graph/graph.h"
#include "import/declaration.h"

namespace veritune {

namespace onnx {
class Document;
}

/// A model's graph, or as much of it as there is before a shape that depends on values.
struct Imported {
  Graph graph;
  std::optional<ValueId> question = {};  ///< the value that the import needs to go on
  std::vector<ValueId> live = {};        ///< then, values that the rest is known to need
};

/// An ONNX file or a graph's text form, whose shapes may still be open. Copies share their weights,
/// as do all the graphs imported from them. Threads may use it at once.
class Model {
 public:
  static Model read(const std::filesystem::path& path);
  /// External data is looked for beside `path`, and needs it.
  static Model parse(std::string_view content,
                     const std::optional<std::filesystem::path>& path = std::nullopt);

  const Declarations& inputs() const { return inputs_; }
  const Declarations& outputs() const { return outputs_; }

  /// `answers` are to the questions of the imports before it, in order. An optional input is an
  /// input of the graph only if it has a shape here.
  Imported import(const InputShapes& shapes, std::span<const Tensor> answers = {}) const;

  /// Throws InputError if the shapes of the inputs do not decide all others.
  Graph graph_for(const InputShapes& shapes) const;

  /// The whole graph for these very inputs. The reference answers the questions.
  Graph graph_for(const NamedTensors& inputs) const;

 private:
  std::shared_ptr<const onnx::Document> document_;
  std::shared_ptr<const Graph> text_form_;
  Declarations inputs_;
  Declarations outputs_;
};

/// A run that needs more answers than this is refused.
inline constexpr size_t max_questions = 1000;

inline Graph read_model(const std::filesystem::path& path, const InputShapes& shapes = {}) {
  return Model::read(path).graph_for(shapes);
}

}  // namespace veritune
