#include "cli/io/subject.h"

#include <algorithm>

#include "cli/io/inputs.h"
#include "cli/io/options.h"
#include "cli/io/outputs.h"
#include "cli/io/summary.h"
#include "runtime/format/numbers.h"
#include "support/os/files.h"
#include "support/text.h"
#include "tensor/seed.h"

namespace veritune::cli {
namespace {

void require_target(const Arguments& arguments, const format::ModelT& model) {
  if (arguments.target.empty()) return;
  require_known_target(arguments.target);
  if (arguments.target != format::target_of(model) && !model.is_stand_in &&
      !model.outputs.empty()) {
    throw InputError("{} was compiled for {}, not for {}", quote(arguments.file),
                     format::target_of(model), arguments.target);
  }
}

bool has_shapes(const format::ModelT& model, const InputShapes& shapes) {
  if (model.domain) {
    for (const auto& [name, type] : without_seed(format::to_signature(model.inputs))) {
      if (!shapes.contains(name)) return true;  // a run has the others, and tests them all
    }
    return format::lengths_for(model, shapes).has_value();
  }
  return std::ranges::all_of(shapes, [&](const auto& given) {
    return std::ranges::any_of(model.inputs, [&](const auto& port) {
      return port->name == given.first && port->shape == given.second;
    });
  });
}

}  // namespace

bool names_artifact(const Arguments& arguments) {
  return file_starts_with(arguments.file, Artifact::magic) || arguments.file.ends_with(".vtm");
}

std::vector<Graph> ModelSubject::graphs() const {
  std::vector<Graph> all;
  for (const InputRanges& own : ranges) {
    for (Sampled& sampled : import_ranges(model, own)) {
      if (sampled.imported.needed_value) model.graph_for(sampled.shapes);  // asks for inputs
      all.push_back(std::move(sampled.imported.graph));
    }
  }
  for (const InputShapes& shapes : variants) {
    const bool has_inputs = inputs && shapes_of(*inputs) == shapes;
    all.push_back(has_inputs ? model.graph_for(*inputs) : model.graph_for(shapes));
  }
  return all;
}

std::unique_ptr<Session> ModelSubject::compiled(const CompileOptions& options) const {
  auto session = std::make_unique<Session>(model, options);
  if (!ranges.empty() && !inputs) graphs();  // says what is missing, before the long work
  for (const InputRanges& own : ranges) session->prepare_ranges(own);
  if (!ranges.empty() && inputs) session->run(*inputs);
  for (const InputShapes& shapes : variants) {
    const bool has_inputs = inputs && shapes_of(*inputs) == shapes;
    if (!has_inputs) model.graph_for(shapes);  // says what is missing, before the long work
    if (!session->prepare(shapes) && has_inputs) session->run(*inputs);
  }
  return session;
}

ModelSubject read_subject(const Arguments& arguments) {
  if (file_starts_with(arguments.file, Artifact::magic)) {
    throw InputError("{} is a compiled artifact, and this needs the model itself",
                     quote(arguments.file));
  }
  const std::vector<InputRanges> ranges = parse_ranges(arguments.shapes);
  const bool may_stay_open =
      arguments.command == "compile" || arguments.command == "tune" || arguments.command == "check";
  const bool has_ranges = may_stay_open && !std::ranges::all_of(ranges, [](const auto& it) {
                            return as_shapes(it).has_value();
                          });
  const std::vector<InputShapes> variants =
      parse_shapes(has_ranges ? std::vector<std::string>() : arguments.shapes);
  ModelSubject subject{Model::read(arguments.file), {}, variants};
  require_outputs(arguments, subject.model.files());
  const Declarations& declared = subject.model.inputs();
  const bool is_left_open =
      may_stay_open && arguments.shapes.empty() && arguments.inputs.empty() &&
      !arguments.reproducible &&
      first_open_input(declared, with_implied_shapes(declared, {})) != nullptr;
  if (has_ranges || is_left_open) {
    subject.variants.clear();
    subject.ranges = ranges;
    subject.inputs = read_inputs(arguments, declared);
    return subject;
  }
  subject.inputs = read_inputs(arguments, subject.model.inputs());
  for (InputShapes& shapes : subject.variants) {
    if (!shapes.empty()) shapes = with_implied_shapes(subject.model.inputs(), shapes);
    if (subject.inputs) shapes.merge(shapes_of(*subject.inputs));
  }
  if (subject.inputs && std::ranges::count(subject.variants, shapes_of(*subject.inputs)) == 0) {
    for (const auto& [name, shape] : subject.variants[0]) {
      const auto given = subject.inputs->find(name);
      if (given == subject.inputs->end() || given->second.shape() == shape) continue;
      throw InputError("input {} has shape {}, but --shape says {}", quote(name),
                       to_string(given->second.shape()), to_string(shape));
    }
  }
  return subject;
}

Artifacts read_artifacts(const Arguments& arguments) {
  Artifacts artifacts = load_artifacts(arguments.file);
  for (const auto& kernel : principal_of(artifacts).kernels) {
    if (arguments.reproducible && !kernel->is_reproducible) {
      throw InputError("{} was compiled without --reproducible", quote(arguments.file));
    }
  }
  const Signature first = format::to_signature(artifacts[0]->model().inputs);
  for (const auto& artifact : artifacts) require_target(arguments, artifact->model());
  const std::vector<InputShapes> wanted = parse_shapes(arguments.shapes);
  const auto is_variant = [](const auto& artifact) { return artifact->model().path.empty(); };
  for (const InputShapes& shapes : wanted) {
    const auto suits = [&](const auto& it) {
      return is_variant(it) && has_shapes(it->model(), shapes);
    };
    if (std::ranges::any_of(artifacts, suits)) continue;
    if (const format::ModelT& model = artifacts.front()->model(); model.domain) {
      throw InputError("the artifact was not compiled for {}, but for {}", to_string(shapes),
                       format::describe_inputs(model));
    }
    require_shapes(first, shapes);
  }
  std::erase_if(artifacts, [&](const auto& artifact) {
    return is_variant(artifact) && std::ranges::none_of(wanted, [&](const InputShapes& shapes) {
             return has_shapes(artifact->model(), shapes);
           });
  });
  return artifacts;
}

Runnable open_runnable(const Arguments& arguments) {
  CompileOptions options = compile_options(arguments);
  options.fixes_shapes = arguments.command == "bench";
  if (names_artifact(arguments)) {
    auto session = std::make_unique<Session>(read_artifacts(arguments), options);
    std::optional<NamedTensors> inputs = read_inputs(arguments, session->declared_inputs());
    return {std::move(session), std::move(inputs)};
  }
  const ModelSubject subject = read_subject(arguments);
  if (subject.inputs || arguments.command == "run") {
    return {std::make_unique<Session>(subject.model, options), subject.inputs};
  }
  return {subject.compiled(options), std::nullopt};
}

}  // namespace veritune::cli
