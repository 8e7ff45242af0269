#include "import/onnx_node.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "reference/elementwise.h"
#include "reference/reference.h"

namespace veritune::onnx {

OnnxNode::OnnxNode(Builder& builder, int64_t opset, std::vector<std::optional<Value>> inputs,
                   std::map<std::string, Attribute> attributes, int output_count)
    : builder_(builder),
      opset_(opset),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      output_count_(output_count) {}

Value OnnxNode::input(size_t position) {
  if (const std::optional<Value> value = optional_input(position)) return *value;
  throw InputError("input {} is missing", position);
}

std::optional<Value> OnnxNode::optional_input(size_t position) {
  asked_inputs_ = std::max(asked_inputs_, position + 1);
  return position < inputs_.size() ? inputs_[position] : std::nullopt;
}

std::vector<Value> OnnxNode::all_inputs() {
  std::vector<Value> values{input(0)};
  while (values.size() < inputs_.size()) values.push_back(input(values.size()));
  return values;
}

int64_t OnnxNode::integer(const std::string& name, int64_t otherwise) {
  return attribute<int64_t>(name).value_or(otherwise);
}

float OnnxNode::real(const std::string& name, float otherwise) {
  return attribute<float>(name).value_or(otherwise);
}

bool OnnxNode::flag(const std::string& name, bool otherwise) {
  const int64_t value = integer(name, otherwise ? 1 : 0);
  if (value != 0 && value != 1) {
    throw InputError("attribute {} is {}, but must be 0 or 1", quote(name), value);
  }
  return value == 1;
}

std::optional<Shape> OnnxNode::integers(const std::string& name, int64_t since, size_t position) {
  if (opset_ < since) return attribute<Shape>(name);
  const std::optional<Value> value = optional_input(position);
  return value ? std::optional(integers_of(*value)) : std::nullopt;
}

void OnnxNode::require_all_understood() const {
  for (const auto& [name, value] : attributes_) {
    if (!asked_attributes_.contains(name)) {
      throw UnsupportedError("attribute {} is not understood in opset {}", quote(name), opset_);
    }
  }
  for (size_t position = asked_inputs_; position < inputs_.size(); ++position) {
    if (inputs_[position]) {
      throw InputError("it has {} inputs, but takes at most {} in opset {}", inputs_.size(),
                       asked_inputs_, opset_);
    }
  }
}

Tensor constant_of(Value value) {
  if (auto tensor = reference::evaluate_constant(value.builder->graph, value.id)) return *tensor;
  throw UnsupportedError("{} must be constant, but depends on an input", label_of(value));
}

Shape integers_of(Value value) {
  if (kind_of(value.dtype()) != 'i') {
    throw InputError("{} must hold integers, but is {}", label_of(value), name_of(value.dtype()));
  }
  const Tensor tensor = reference::cast(constant_of(value), DType::int64);
  return {tensor.elements<int64_t>().begin(), tensor.elements<int64_t>().end()};
}

Value as_scalar(Value value) {
  if (element_count(value.shape()) != 1) {
    throw InputError("{} must be a scalar, but has shape {}", label_of(value),
                     to_string(value.shape()));
  }
  return reshape(value, {});
}

size_t resolve_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    throw InputError("axis {} is out of range for {} dimensions", axis, rank);
  }
  return axis < 0 ? axis + count : axis;
}

std::vector<size_t> resolve_axes(const Shape& axes, size_t rank) {
  std::vector<size_t> resolved;
  for (const int64_t axis : axes) {
    resolved.push_back(resolve_axis(axis, rank));
    if (std::ranges::count(resolved, resolved.back()) > 1) {
      throw InputError("axis {} is given twice", axis);
    }
  }
  return resolved;
}

Shape first_axes(size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void require_in_range(std::string_view what, const Shape& values, int64_t least) {
  if (std::ranges::any_of(values, [&](int64_t x) { return x < least || x > max_elements; })) {
    throw InputError("{} {} must be from {} to {}", what, to_string(values), least, max_elements);
  }
}

std::string label_of(Value value) {
  return value.node().name.empty() ? "its input" : quote(value.node().name);
}

DType dtype_from_code(int64_t code) {
  static const std::map<int64_t, DType> dtypes{
      {1, DType::float32},  {2, DType::uint8},    {3, DType::int8},    {4, DType::uint16},
      {5, DType::int16},    {6, DType::int32},    {7, DType::int64},   {9, DType::boolean},
      {10, DType::float16}, {11, DType::float64}, {12, DType::uint32}, {13, DType::uint64}};
  if (const auto found = dtypes.find(code); found != dtypes.end()) return found->second;
  if (code <= 0) throw InputError("a tensor has no element type");
  throw UnsupportedError("ONNX element type {} is not supported", code);
}

}  // namespace veritune::onnx
