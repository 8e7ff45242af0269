#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "graph/builder.h"
#include "support/text.h"

namespace veritune::onnx {

/// `monostate` stands for the kinds that no operator takes yet, such as graphs.
using Attribute =
    std::variant<std::monostate, int64_t, float, std::string, Shape, std::vector<float>, Tensor>;

/// One ONNX node, as an operator's importer sees it. It notes which inputs and attributes were
/// asked for: one that was not could change the meaning, and is an error.
class OnnxNode {
 public:
  OnnxNode(Builder& builder, int64_t opset, std::vector<std::optional<Value>> inputs,
           std::map<std::string, Attribute> attributes, int output_count);

  Builder& builder() const { return builder_; }
  int64_t opset() const { return opset_; }
  int output_count() const { return output_count_; }

  Value input(size_t position);
  std::optional<Value> optional_input(size_t position);
  std::vector<Value> all_inputs();

  template <class Kind>
  std::optional<Kind> attribute(const std::string& name) {
    asked_attributes_.insert(name);
    const auto found = attributes_.find(name);
    if (found == attributes_.end()) return std::nullopt;
    if (const Kind* value = std::get_if<Kind>(&found->second)) return *value;
    throw InputError("attribute {} has the wrong type", quote(name));
  }

  template <class Kind>
  Kind required(const std::string& name) {
    if (std::optional<Kind> value = attribute<Kind>(name)) return *value;
    throw InputError("attribute {} is missing", quote(name));
  }

  int64_t integer(const std::string& name, int64_t otherwise);
  float real(const std::string& name, float otherwise);
  bool flag(const std::string& name, bool otherwise = false);

  /// Integers that were the attribute `name` until opset `since` made them an input.
  std::optional<Shape> integers(const std::string& name, int64_t since, size_t position);

  /// Accepts an attribute that cannot affect the first output at inference.
  void ignore(const std::string& name) { asked_attributes_.insert(name); }

  void require_all_understood() const;

 private:
  Builder& builder_;
  int64_t opset_;
  std::vector<std::optional<Value>> inputs_;
  std::map<std::string, Attribute> attributes_;
  int output_count_;
  std::set<std::string> asked_attributes_;
  size_t asked_inputs_ = 0;
};

/// The value of an input that decides a shape or an index, and so must be constant.
Tensor constant_of(Value value);
Shape integers_of(Value value);

/// A one-element tensor as a scalar.
Value as_scalar(Value value);

/// Resolves negative axes, and refuses those that are out of range or repeated.
size_t resolve_axis(int64_t axis, size_t rank);
std::vector<size_t> resolve_axes(const Shape& axes, size_t rank);

/// 0 to count - 1.
Shape first_axes(size_t count);

/// Keeps arithmetic on a size, stride or pad from overflowing.
void require_in_range(std::string_view what, const Shape& values, int64_t least);

/// The tensor's name in the model, for a message.
std::string label_of(Value value);

/// From a number of ONNX's TensorProto.DataType.
DType dtype_from_code(int64_t code);

}  // namespace veritune::onnx
