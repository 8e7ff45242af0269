#include "import/onnx/document.h"

#include <algorithm>
#include <climits>
#include <set>

#include "import/onnx/external_data.h"
#include "import/onnx/operators.h"
#include "import/onnx/tensor.h"
#include "import/onnx/tidy.h"
#include "support/log.h"
#include "support/text.h"

namespace veritune::onnx {
namespace {

bool is_standard(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx";
}

std::string model_label(const std::optional<std::filesystem::path>& path) {
  return path ? quote(path->string()) : "the data";
}

/// The maps of a ZipMap, if one makes that tensor. The nodes are in order.
std::optional<Declaration> zipped(const proto::GraphProto& graph, const std::string& output) {
  std::string name = output;
  for (int position = graph.node_size(); position-- > 0;) {
    const proto::NodeProto& node = graph.node(position);
    if (node.output().empty() || node.output(0) != name || node.input().empty()) continue;
    if (operator_name(node) == "Identity") name = node.input(0);
    if (operator_name(node) != "ai.onnx.ml.ZipMap") continue;
    std::vector<std::string> keys;
    bool are_strings = false;
    for (const proto::AttributeProto& attribute : node.attribute()) {
      are_strings = are_strings || !attribute.strings().empty();
      keys.insert(keys.end(), attribute.strings().begin(), attribute.strings().end());
      for (const int64_t key : attribute.ints()) keys.push_back(std::to_string(key));
    }
    return Declaration{.name = output,
                       .dtype = DType::float32,
                       .dimensions = {{Dimension(), {std::ssize(keys)}}},
                       .coding = map_coding(are_strings),
                       .labels = std::make_shared<const std::vector<std::string>>(keys)};
  }
  return std::nullopt;
}

}  // namespace

void require_model_size(uint64_t size, const std::optional<std::filesystem::path>& path) {
  if (size <= INT_MAX) return;
  throw InputError("{} is over 2 GB, which ONNX allows only through external data",
                   model_label(path));
}

std::string operator_name(const proto::NodeProto& node) {
  return is_standard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

std::string origin_of(const proto::NodeProto& node) {
  const bool named_by_output = node.name().empty() && !node.output().empty();
  return node.op_type() + " " + quote(named_by_output ? node.output(0) : node.name());
}

Declaration declaration_of(const proto::ValueInfoProto& info) {
  Declaration declaration{info.name()};
  const proto::TypeProto* type = &info.type();
  declaration.is_optional = type->has_optional_type();
  if (declaration.is_optional) type = &type->optional_type().elem_type();
  declaration.is_sequence = type->has_sequence_type();
  if (declaration.is_sequence) type = &type->sequence_type().elem_type();
  if (type->value_case() == proto::TypeProto::VALUE_NOT_SET) return declaration;
  if (!type->has_tensor_type()) {
    throw UnsupportedError("{} is neither a tensor nor a sequence of them", quote(info.name()));
  }
  const proto::TypeProto::Tensor& tensor = type->tensor_type();
  declaration.coding = coding_of(tensor.elem_type());
  if (declaration.coding != nullptr && declaration.is_sequence) {
    throw UnsupportedError("{} is a sequence of {}", quote(info.name()), declaration.coding->name);
  }
  if (tensor.elem_type() != 0) declaration.dtype = carrier_of(tensor.elem_type());
  if (!tensor.has_shape()) return declaration;
  std::vector<Dimension>& dimensions = declaration.dimensions.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    // Some exporters write -1 for an open dimension.
    const bool is_fixed = dimension.has_dim_value() && dimension.dim_value() >= 0;
    dimensions.push_back(
        {is_fixed ? std::optional(dimension.dim_value()) : std::nullopt, dimension.dim_param()});
  }
  return declaration;
}

std::optional<int64_t> standard_opset(const Opsets& opsets) {
  std::optional<int64_t> highest;
  for (const proto::OperatorSetIdProto& opset : opsets) {
    if (is_standard(opset.domain())) highest = std::max(highest, std::optional(opset.version()));
  }
  if (highest && (*highest < 1 || *highest > newest_opset)) {
    throw UnsupportedError("the model uses opset {}; opsets {} to {} are supported", *highest,
                           oldest_opset, newest_opset);
  }
  return highest;
}

Document::Document(std::string_view content, const std::optional<std::filesystem::path>& path)
    : model_(std::make_shared<proto::ModelProto>()) {
  const std::string subject = model_label(path);
  require_model_size(content.size(), path);
  if (!model_->ParseFromArray(content.data(), static_cast<int>(content.size())) ||
      !model_->has_graph() || model_->opset_import().empty()) {
    throw InputError("{} is not an ONNX model, or is truncated", subject);
  }
  for (const proto::FunctionProto& function : model_->functions()) {
    functions_[{function.domain(), function.name(), function.overload()}] = &function;
  }
  require_known_operators();
  const std::optional<int64_t> opset = standard_opset(model_->opset_import());
  const auto is_standard_node = [](const auto& node) { return is_standard(node.domain()); };
  if (!opset && functions_.empty() &&
      (graph().node().empty() || std::ranges::any_of(graph().node(), is_standard_node))) {
    throw InputError("{} names no ONNX opset; is it truncated?", subject);
  }
  opset_ = opset.value_or(newest_opset);

  tidy(*model_->mutable_graph());
  strings_ = StringTable(*model_);

  std::set<std::string> initialized;
  for (const proto::TensorProto& tensor : graph().initializer()) initialized.insert(tensor.name());
  for (const proto::ValueInfoProto& input : graph().input()) {
    Declaration& own = inputs_.emplace_back(declared(input));
    own.has_default = initialized.contains(input.name());
    own.is_optional = own.is_optional || own.has_default;
  }
  const bool has_maps =
      std::ranges::count(graph().node(), "ZipMap", &proto::NodeProto::op_type) > 0;
  std::set<std::string_view> output_names;
  for (const proto::ValueInfoProto& output : graph().output()) {
    if (output_names.insert(output.name()).second) {
      const bool may_be_maps = has_maps && !output.type().has_tensor_type();
      const auto maps = may_be_maps ? zipped(graph(), output.name()) : std::nullopt;
      outputs_.push_back(maps ? *maps : declared(output));
    }
  }
  if (outputs_.empty()) throw InputError("the model has no outputs");

  // Now, since the files may be gone or others by the time that a run needs a new variant.
  ExternalData external = read_external_data(external_tensors(*model_), path);
  tensors_ = std::move(external.tensors);
  external_files_ = std::move(external.files);
}

Declaration Document::declared(const proto::ValueInfoProto& info) const {
  Declaration declaration = declaration_of(info);
  if (declaration.coding == string_coding()) declaration.labels = strings_.texts();
  return declaration;
}

void Document::require_known_operators() const {
  std::map<std::string, int> missing;
  std::set<const proto::FunctionProto*> called;
  for (std::vector pending{&graph().node()}; !pending.empty();) {
    const auto& nodes = *pending.back();
    pending.pop_back();
    for (const proto::NodeProto& node : nodes) {
      for (const proto::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) pending.push_back(&attribute.g().node());
      }
      if (const proto::FunctionProto* function = function_for(node)) {
        if (called.insert(function).second) pending.push_back(&function->node());
      } else if (!operators().contains(operator_name(node)) ||
                 node.op_type().find('.') != std::string::npos) {
        ++missing[operator_name(node)];
      }
    }
  }
  if (missing.empty()) return;
  const auto show = [](const auto& entry) {
    return fmt::format("{} ({})", quote(entry.first), counted(entry.second, "node"));
  };
  throw UnsupportedError("unsupported operators: {}", join(missing, ", ", show));
}

const proto::FunctionProto* Document::function_for(const proto::NodeProto& node) const {
  const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
  return found == functions_.end() ? nullptr : found->second;
}

void Document::warn_once(const std::string& message) const {
  std::unique_lock lock(mutex_);
  const bool is_new = warnings_.insert(message).second;
  lock.unlock();
  if (is_new) warn(message);
}

Tensor Document::tensor(const proto::TensorProto& source) const {
  const std::scoped_lock lock(mutex_);
  if (tensors_.contains(&source)) return tensors_.at(&source);
  const auto positions = [&] {
    return strings_.positions_of({source.string_data().begin(), source.string_data().end()},
                                 {source.dims().begin(), source.dims().end()});
  };
  return tensors_[&source] = coding_of(source.data_type()) == string_coding()
                                 ? naming_tensor(source, positions)
                                 : convert_tensor(source, model_);
}

}  // namespace veritune::onnx
