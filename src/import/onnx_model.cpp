#include "import/onnx_model.h"

#include <algorithm>
#include <climits>
#include <set>

#include "import/onnx_tensor.h"
#include "import/operators.h"
#include "support/text.h"

namespace veritune::onnx {
namespace {

using Path = std::optional<std::filesystem::path>;

bool is_standard(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx";
}

std::string declared_shape(const proto::TensorShapeProto& shape) {
  const auto show = [](const proto::TensorShapeProto::Dimension& dimension) {
    if (dimension.has_dim_value()) return std::to_string(dimension.dim_value());
    return dimension.dim_param().empty() ? "?" : quote(dimension.dim_param());
  };
  return "[" + join(shape.dim(), ", ", show) + "]";
}

/// Some exporters write -1 for an open dimension.
bool is_fixed(const proto::TensorShapeProto::Dimension& dimension) {
  return dimension.has_dim_value() && dimension.dim_value() >= 0;
}

bool admits(const proto::TypeProto::Tensor& declared, const Shape& shape) {
  return !declared.has_shape() ||
         std::ranges::equal(declared.shape().dim(), shape, [](const auto& dimension, int64_t size) {
           return !is_fixed(dimension) || dimension.dim_value() == size;
         });
}

TensorType input_type(const proto::ValueInfoProto& input, const InputShapes& shapes) {
  if (!input.type().has_tensor_type()) {
    throw UnsupportedError("input {} is not a tensor", quote(input.name()));
  }
  const proto::TypeProto::Tensor& declared = input.type().tensor_type();
  TensorType type{dtype_from_code(declared.elem_type()), {}};
  if (const auto given = shapes.find(input.name()); given != shapes.end()) {
    type.shape = given->second;
    if (!admits(declared, type.shape)) {
      throw InputError("input {} has shape {}, but the model takes {}", quote(input.name()),
                       to_string(type.shape), declared_shape(declared.shape()));
    }
    return type;
  }
  if (!declared.has_shape() || !std::ranges::all_of(declared.shape().dim(), is_fixed)) {
    const auto example = [](const auto& dimension) {
      return is_fixed(dimension) ? std::to_string(dimension.dim_value()) : "N";
    };
    throw InputError(
        "input {} has the open shape {}; fix it with --shape {}, or shapes= in Python",
        quote(input.name()), declared.has_shape() ? declared_shape(declared.shape()) : "?",
        quote(input.name() + "=" +
              (declared.has_shape() ? join(declared.shape().dim(), "x", example) : "NxM")));
  }
  for (const auto& dimension : declared.shape().dim()) type.shape.push_back(dimension.dim_value());
  return type;
}

void require_supported_operators(const proto::GraphProto& graph) {
  std::map<std::string, int> missing;
  for (const proto::NodeProto& node : graph.node()) {
    if (!is_standard(node.domain())) {
      ++missing[node.domain() + "." + node.op_type()];
    } else if (!operators().contains(node.op_type())) {
      ++missing[node.op_type()];
    }
  }
  if (missing.empty()) return;
  const auto show = [](const auto& entry) {
    return fmt::format("{} ({} node{})", quote(entry.first), entry.second,
                       entry.second == 1 ? "" : "s");
  };
  throw UnsupportedError("unsupported operators: {}", join(missing, ", ", show));
}

Attribute convert_attribute(const proto::AttributeProto& attribute, const Path& path) {
  using Proto = proto::AttributeProto;
  switch (attribute.type()) {
    case Proto::INT: return attribute.i();
    case Proto::FLOAT: return attribute.f();
    case Proto::STRING: return attribute.s();
    case Proto::INTS: return Shape(attribute.ints().begin(), attribute.ints().end());
    case Proto::FLOATS:
      return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
    case Proto::TENSOR: return convert_tensor(attribute.t(), path);
    default: return std::monostate();
  }
}

class Importer {
 public:
  Importer(const proto::GraphProto& source, int64_t opset, Path path)
      : source_(source), opset_(opset), path_(std::move(path)) {}

  Graph run(const InputShapes& shapes) && {
    for (const proto::TensorProto& tensor : source_.initializer()) {
      if (!initializers_.emplace(tensor.name(), &tensor).second) {
        throw InputError("two initializers are named {}", quote(tensor.name()));
      }
    }
    add_inputs(shapes);
    for (const proto::NodeProto& node : source_.node()) add_node(node);
    for (const proto::ValueInfoProto& output : source_.output()) add_output(output);
    if (source_.output().empty()) throw InputError("the model has no outputs");
    return std::move(builder_.graph);
  }

 private:
  void add_inputs(const InputShapes& shapes) {
    std::vector<std::string> names;
    for (const proto::ValueInfoProto& input : source_.input()) {
      if (!initializers_.contains(input.name())) names.push_back(input.name());
    }
    for (const auto& [name, shape] : shapes) require_known_input(name, names);
    for (const proto::ValueInfoProto& input : source_.input()) {
      if (initializers_.contains(input.name())) continue;
      define(input.name(), builder_.input(input.name(), input_type(input, shapes)));
    }
  }

  void add_node(const proto::NodeProto& source) {
    const bool named_by_output = source.name().empty() && !source.output().empty();
    const std::string origin =
        source.op_type() + " " + quote(named_by_output ? source.output(0) : source.name());
    try {
      OnnxNode node = describe(source);
      builder_.origin = origin;
      const Value result = operators().at(source.op_type())(node);
      node.require_all_understood();
      if (source.output().empty()) throw InputError("it has no output");
      define(source.output(0), result);
      uncomputed_.insert(source.output().begin() + 1, source.output().end());
    } catch (const InputError& error) {
      throw InputError("{}: {}", origin, error.what());
    } catch (const UnsupportedError& error) {
      throw UnsupportedError("{}: {}", origin, error.what());
    }
  }

  OnnxNode describe(const proto::NodeProto& source) {
    std::vector<std::optional<Value>> inputs;
    for (const std::string& name : source.input()) {
      inputs.push_back(name.empty() ? std::nullopt : std::optional(find(name)));
    }
    std::map<std::string, Attribute> attributes;
    for (const proto::AttributeProto& attribute : source.attribute()) {
      if (!attributes.emplace(attribute.name(), convert_attribute(attribute, path_)).second) {
        throw InputError("attribute {} is given twice", quote(attribute.name()));
      }
    }
    const auto unnamed = static_cast<int>(std::ranges::count(source.output(), ""));
    return {builder_, opset_, std::move(inputs), std::move(attributes),
            source.output_size() - unnamed};
  }

  void add_output(const proto::ValueInfoProto& output) {
    const Value value = find(output.name());
    const proto::TypeProto::Tensor& declared = output.type().tensor_type();
    const DType dtype =
        declared.elem_type() == 0 ? value.dtype() : dtype_from_code(declared.elem_type());
    if (dtype != value.dtype() || !admits(declared, value.shape())) {
      throw InputError("output {} is declared as {}{}, but the model computes {}",
                       quote(output.name()), name_of(dtype), declared_shape(declared.shape()),
                       to_string(value.node().type));
    }
    builder_.graph.add_output(output.name(), value.id);
  }

  void define(const std::string& name, Value value) {
    if (initializers_.contains(name) || !values_.emplace(name, value).second) {
      throw InputError("the tensor {} is defined twice", quote(name));
    }
    builder_.graph.name(value.id, name);
  }

  Value find(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    if (const auto found = initializers_.find(name); found != initializers_.end()) {
      builder_.origin.clear();
      const Value value = builder_.constant(convert_tensor(*found->second, path_));
      builder_.graph.name(value.id, name);
      return values_.emplace(name, value).first->second;
    }
    if (uncomputed_.contains(name)) {
      throw UnsupportedError("{} is a node's second output, which is not supported", quote(name));
    }
    throw InputError("the tensor {} is used before it is defined", quote(name));
  }

  const proto::GraphProto& source_;
  int64_t opset_;
  Path path_;
  Builder builder_;
  std::map<std::string, const proto::TensorProto*> initializers_;
  std::map<std::string, Value> values_;
  std::set<std::string> uncomputed_;
};

}  // namespace

Graph import_model(std::string_view content, const InputShapes& shapes, const Path& path) {
  const std::string subject = path ? quote(path->string()) : "the data";
  proto::ModelProto model;
  if (content.size() > INT_MAX ||
      !model.ParseFromArray(content.data(), static_cast<int>(content.size())) ||
      !model.has_graph() || model.opset_import().empty()) {
    throw InputError("{} is not an ONNX model, or is truncated", subject);
  }
  require_supported_operators(model.graph());
  if (!model.graph().sparse_initializer().empty()) {
    throw UnsupportedError("sparse initializers are not supported");
  }
  const auto opset =
      std::ranges::find_if(model.opset_import(), is_standard, &proto::OperatorSetIdProto::domain);
  if (opset == model.opset_import().end()) {
    throw InputError("{} names no ONNX opset; is it truncated?", subject);
  }
  if (opset->version() < oldest_opset || opset->version() > newest_opset) {
    throw UnsupportedError("the model uses opset {}; opsets {} to {} are supported",
                           opset->version(), oldest_opset, newest_opset);
  }
  return Importer(model.graph(), opset->version(), path).run(shapes);
}

}  // namespace veritune::onnx
