#include "session/interface.h"

#include <map>
#include <utility>
#include "support/text.h"

namespace veritune {
namespace {

using Labels = std::vector<std::string>;
using Recorded = std::vector<std::shared_ptr<format::DeclaredT>>;

Recorded recorded(const Declarations& declarations) {
  Recorded all;
  std::shared_ptr<const Labels> last;
  for (const Declaration& it : declarations) {
    const bool has_new_labels = it.labels && std::exchange(last, it.labels) != it.labels;
    all.push_back(format::make<format::DeclaredT>(
        it.name, std::string(it.dtype ? name_of(*it.dtype) : ""), it.is_sequence, it.is_optional,
        std::string(it.coding != nullptr ? it.coding->name : ""),
        has_new_labels ? *it.labels : Labels()));
  }
  return all;
}

void open_differences(Declaration& known, const Shape& shape) {
  if (!known.dimensions || known.dimensions->size() != shape.size()) {
    return known.dimensions.reset();
  }
  std::vector<Dimension>& dimensions = *known.dimensions;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (dimensions[axis].extent != shape[axis]) dimensions[axis] = {};
  }
}

/// Two, which differ wherever a port is open.
void add_signatures(const std::vector<std::shared_ptr<format::PortT>>& ports,
                    std::vector<Signature>& variants) {
  Signature signature = variants.emplace_back(format::to_signature(ports));
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!ports[i]->extents.empty()) signature[i].type.shape = ports[i]->extents;
  }
  variants.push_back(signature);
}

/// A file of version 1 records nothing, and has one variant.
Declarations restored(const Recorded& list, const std::vector<Signature>& variants) {
  if (list.empty() && !variants.empty()) return declarations_of(variants.front());
  std::map<std::string, Declaration> seen;
  for (const Signature& ports : variants) {
    for (const Port& port : without_seed(ports)) {
      open_differences(seen.emplace(port.name, declarations_of({port})[0]).first->second,
                       port.type.shape);
    }
  }
  Declarations declarations;
  auto labels = std::make_shared<const Labels>();
  for (const auto& it : list) {
    Declaration& own = declarations.emplace_back(
        seen.contains(it->name) ? seen.at(it->name)
                                : Declaration{it->name, dtype_named(it->dtype)});
    own.is_sequence = it->is_sequence;
    own.is_optional = it->is_optional;
    own.coding = onnx::coding_named(it->coding);
    if (own.coding == nullptr ? !it->coding.empty() : own.dtype != own.coding->carrier) {
      throw InputError("the artifact has a port of the unknown type {}", quote(it->coding));
    }
    if (!it->labels.empty()) labels = std::make_shared<const Labels>(it->labels);
    if (own.coding != nullptr && !own.coding->is_number()) own.labels = labels;
  }
  return declarations;
}

}  // namespace

std::shared_ptr<const Artifact> labelled(const Artifact& artifact, const Interface& interface,
                                         const std::string& path, const std::string& needed_value,
                                         std::shared_ptr<format::DomainT> domain) {
  format::ModelT model = artifact.model();
  model.path = path;
  model.domain = std::move(domain);
  model.needed_value = needed_value;
  model.declared_inputs = recorded(interface.inputs);
  model.declared_outputs = recorded(interface.outputs);
  model.carries = interface.carries;
  return std::make_shared<const Artifact>(model, artifact.weights());
}

Interface interface_of(const Artifacts& artifacts) {
  std::vector<Signature> inputs;
  std::vector<Signature> outputs;
  for (const auto& artifact : artifacts) {
    const format::ModelT& model = artifact->model();
    if (model.path.empty()) add_signatures(model.inputs, inputs);
    if (model.needed_value.empty()) add_signatures(model.outputs, outputs);
  }
  const format::ModelT& first = artifacts.at(0)->model();
  return {restored(first.declared_inputs, inputs), restored(first.declared_outputs, outputs),
          first.carries};
}

}  // namespace veritune
