#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "import/onnx/declaration.h"
#include "import/onnx/graph.h"
#include "support/os/files.h"

namespace veritune {

/// A whole graph in which each of the model's tensors is a value of its own, under its own name.
struct Traced {
  Graph graph;
  std::vector<ValueId> needed_values = {};  ///< the values on which it is specialised
};

/// What an ONNX file says about itself.
struct Metadata {
  std::string producer;
  std::string domain;
  int64_t version = 0;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::vector<std::pair<std::string, std::string>> properties;
};

/// An ONNX file or a graph's text form, whose shapes may still be open. It owns its weights, and
/// needs no file once it is made. Copies share them, as do all the graphs imported from them.
/// Threads may use it at once.
class Model {
 public:
  static Model read(const std::filesystem::path& path);
  /// External data is looked for beside `path`, and needs it.
  static Model parse(std::string_view content,
                     const std::optional<std::filesystem::path>& path = std::nullopt);

  const Declarations& inputs() const { return inputs_; }
  const Declarations& outputs() const { return outputs_; }
  Metadata metadata() const;

  /// The same model with only these outputs, and without the nodes that none of them needs.
  Model with_outputs(const std::vector<std::string>& names) const;

  /// The same model with other declarations for the same ports, which say how those travel.
  Model with_ports(Declarations inputs, Declarations outputs) const;

  /// The same, with weights that come anew from its files. Throws InputError if those have changed.
  Model read_again() const;

  /// `supplied` are the values that the imports before it needed, in order. An optional input is an
  /// input of the graph only if it has a shape here. With an `opening`, extents stay open where
  /// they can.
  Imported import(const InputShapes& shapes, std::span<const Tensor> supplied = {},
                  onnx::Naming naming = onnx::Naming::shared,
                  const Opening* opening = nullptr) const;

  /// Throws InputError if the shapes of the inputs do not decide all others.
  Graph graph_for(const InputShapes& shapes) const;

  /// The whole graph for these very inputs. The reference computes the values that it needs.
  Graph graph_for(const NamedTensors& inputs) const;
  Traced trace(const NamedTensors& inputs) const;

  /// Null for a graph's text form.
  const onnx::Document* document() const { return document_.get(); }
  /// The file that it came from, if any, as an absolute path.
  const std::optional<std::filesystem::path>& path() const { return path_; }
  /// That file and those of its external data.
  std::vector<std::filesystem::path> files() const;
  /// Throws InputError if they no longer hold this model, as another program would need them to.
  void require_current_files() const;
  /// What such a file would hold, but for external data.
  std::string content() const;

 private:
  Traced import_for(const NamedTensors& inputs, onnx::Naming naming) const;

  std::optional<std::filesystem::path> path_;
  std::vector<FileVersion> files_;
  std::shared_ptr<const onnx::Document> document_;
  std::shared_ptr<const Graph> text_form_;
  Declarations inputs_;
  Declarations outputs_;
};

/// A run that needs more values than this is refused.
inline constexpr size_t max_needed_values = 1000;

}  // namespace veritune
