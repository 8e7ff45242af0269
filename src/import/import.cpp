#include "import/import.h"

#include "graph/text/text.h"
#include "import/onnx/document.h"
#include "import/onnx/graph.h"
#include "import/onnx/inputs.h"
#include "reference/reference.h"
#include "support/os/files.h"
#include "support/text.h"
#include "tensor/seed.h"
#include "tensor/storage.h"

namespace veritune {
namespace {

[[noreturn]] void ask_for_shape(const Declaration& input) {
  const auto example = [](const Dimension& dimension) {
    return dimension.extent ? std::to_string(*dimension.extent) : "N";
  };
  throw InputError(
      "input {} has the open shape {}; fix it with --shape {}, or shapes= in Python",
      quote(input.name), shape_text(input),
      quote(input.name + "=" + (input.dimensions ? join(*input.dimensions, "x", example) : "NxM")));
}

}  // namespace

Model Model::read(const std::filesystem::path& path) {
  const InputFile file(path);
  if (!is_graph_text(file.head())) onnx::require_model_size(file.size(), path);
  Model model = parse(as_text(read_file(file).bytes()), path);
  const bool has_external_data = !model.files_.empty();
  model.files_.push_back(file.version());
  // Otherwise some of the files could be from before an update, and some from after it.
  if (has_external_data) model.require_current_files();
  return model;
}

Model Model::parse(std::string_view content, const std::optional<std::filesystem::path>& path) {
  Model model;
  if (std::error_code ignored; path) model.path_ = std::filesystem::absolute(*path, ignored);
  if (is_graph_text(content)) {
    model.text_form_ = std::make_shared<const Graph>(parse_graph(content));
    if (model.text_form_->is_open()) {
      throw UnsupportedError("a model in the text form needs fixed shapes");
    }
    model.inputs_ = declarations_of(input_signature(*model.text_form_));
    model.outputs_ = declarations_of(output_signature(*model.text_form_));
  } else {
    model.document_ = std::make_shared<const onnx::Document>(content, path);
    model.inputs_ = model.document_->inputs();
    model.outputs_ = model.document_->outputs();
    model.files_ = model.document_->external_files();
  }
  return model;
}

Model Model::with_outputs(const std::vector<std::string>& names) const {
  Model part = *this;
  // The text form has no import in which to leave nodes out.
  std::erase_if(part.outputs_, [&](const Declaration& output) {
    return document_ && std::ranges::count(names, output.name) == 0;
  });
  if (part.outputs_.empty()) {
    throw InputError("the model has none of the outputs {}", join(names, ", ", quote));
  }
  return part;
}

Model Model::with_ports(Declarations inputs, Declarations outputs) const {
  if (!document_ && std::ranges::any_of(outputs, &Declaration::keeps_last)) {
    throw UnsupportedError("a model in the text form gives its outputs whole");
  }
  Model other = *this;
  other.inputs_ = std::move(inputs);
  other.outputs_ = std::move(outputs);
  return other;
}

Model Model::read_again() const {
  if (!path_) throw InternalError("a model with no file has given up its weights");
  const Model again = read(*path_);
  require_current_files();
  return again.with_ports(inputs_, outputs_);
}

Metadata Model::metadata() const {
  if (!document_) return {};
  const auto& file = document_->model();
  Metadata metadata{file.producer_name(),
                    file.domain(),
                    file.model_version(),
                    file.doc_string(),
                    file.graph().name(),
                    file.graph().doc_string(),
                    {}};
  for (const auto& entry : file.metadata_props()) {
    metadata.properties.emplace_back(entry.key(), entry.value());
  }
  return metadata;
}

std::vector<std::filesystem::path> Model::files() const {
  std::vector<std::filesystem::path> paths;
  for (const FileVersion& file : files_) paths.push_back(file.path);
  return paths;
}

void Model::require_current_files() const {
  for (const FileVersion& file : files_) require_current(file);
}

std::string Model::content() const {
  return text_form_ ? print_graph(*text_form_) : document_->model().SerializeAsString();
}

Imported Model::import(const InputShapes& shapes, std::span<const Tensor> supplied,
                       onnx::Naming naming, const Opening* opening) const {
  const InputShapes all = with_implied_shapes(inputs_, shapes);
  if (const Declaration* open = first_open_input(inputs_, all)) ask_for_shape(*open);
  if (supplied.size() > max_needed_values) {
    throw UnsupportedError("a run's shapes depend on over {} of its values", max_needed_values);
  }
  const ConstantLimit limit;
  if (text_form_) return {*text_form_};
  const auto under = [&](const Opening* own) {
    return onnx::import_graph(*document_, inputs_, outputs_, all, supplied, naming, own);
  };
  if (opening == nullptr || !opening->allows_empty) return under(opening);
  Opening stricter = *opening;
  stricter.allows_empty = false;
  try {
    Imported imported = under(opening);
    const bool serves = !imported.needed_value && onnx::only_extends_empty_tensors(imported.graph);
    return serves ? imported : under(&stricter);
  } catch (const Undecided&) {
    return under(&stricter);  // the cache has had to be empty, and its other extents are open
  }
}

Graph Model::graph_for(const InputShapes& shapes) const {
  Imported imported = import(shapes);
  if (!imported.needed_value) return std::move(imported.graph);
  const Node& node = imported.graph[*imported.needed_value];
  throw InputError("the model's shapes depend on the value of {}; give sample inputs with --inputs",
                   node.name.empty() ? node.origin : quote(node.name));
}

Graph Model::graph_for(const NamedTensors& inputs) const {
  return import_for(inputs, onnx::Naming::shared).graph;
}

Traced Model::trace(const NamedTensors& inputs) const {
  return import_for(inputs, onnx::Naming::distinct);
}

Traced Model::import_for(const NamedTensors& inputs, onnx::Naming naming) const {
  std::vector<ValueId> needed_values;
  InputShapes shapes = shapes_of(inputs);
  shapes.erase(std::string(seed_input));
  std::map<ValueId, Tensor> known;
  for (std::vector<Tensor> supplied;;) {
    Imported imported = import(shapes, supplied, naming);
    const Graph& graph = imported.graph;
    if (!imported.needed_value) return {std::move(imported.graph), needed_values};
    needed_values.push_back(*imported.needed_value);
    for (const ValueId input : graph.inputs()) {
      const auto given = inputs.find(graph[input].name);
      known[input] = given != inputs.end() ? given->second : seed_tensor();
    }
    supplied.push_back(reference::evaluate_value(graph, *imported.needed_value, known));
  }
}

}  // namespace veritune
