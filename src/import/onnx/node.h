#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "graph/builder.h"
#include "graph/random.h"
#include "import/onnx/shape_values.h"
#include "import/onnx/strings.h"
#include "import/onnx/types/dtype.h"
#include "support/text.h"

namespace veritune::onnx {

/// Tensors, of which there are a known number.
struct Sequence {
  std::vector<Value> items;
};

/// A tensor of any of ONNX's element types. With no coding, that is the value's own dtype.
struct Coded {
  Value value;
  const Coding* coding = nullptr;
};

struct CodedTensor {
  Tensor tensor;
  const Coding* coding;
};

/// What an ONNX name stands for. `monostate` is an input that is left out, or an empty optional;
/// any other optional is its content. A Coded here has a coding.
using Object = std::variant<std::monostate, Value, Sequence, Coded>;

/// A graph in an attribute. Each call of `inline_with` adds its nodes once more.
struct Subgraph {
  std::vector<size_t> input_ranks;  ///< as declared, or else 0
  /// The type that each output is declared with, if that is a tensor's and has no open dimension.
  std::vector<std::optional<TensorType>> output_types;
  std::function<std::vector<Object>(const std::vector<Object>& inputs)> inline_with;
};

/// `monostate` stands for the kinds that no operator takes.
using Attribute =
    std::variant<std::monostate, int64_t, float, std::string, Shape, std::vector<float>,
                 std::vector<std::string>, Tensor, CodedTensor, Subgraph>;

using Attributes = std::map<std::string, Attribute>;

struct NodeDescription {
  int64_t opset;
  std::vector<Object> inputs;
  Attributes attributes;
  std::vector<bool> outputs = {true};  ///< whether each has a name
  std::set<size_t> grown = {};         ///< the inputs that a state carries, and that grow
};

/// One ONNX node, as an operator's importer sees it. It notes which inputs and attributes were
/// asked for: one that was not could change the meaning, and is an error.
class OnnxNode {
 public:
  OnnxNode(Builder& builder, ShapeValues& shape_values, RandomKeys& keys,
           const StringTable& strings, NodeDescription description)
      : builder_(builder),
        shape_values_(shape_values),
        keys_(keys),
        strings_(strings),
        description_(std::move(description)) {}

  Builder& builder() const { return builder_; }
  ShapeValues& shape_values() const { return shape_values_; }
  Value random_key(std::optional<uint64_t> seed) { return keys_.next(builder_, seed); }
  int64_t opset() const { return description_.opset; }
  size_t input_count() const { return description_.inputs.size(); }
  size_t output_count() const { return description_.outputs.size(); }
  bool is_grown(size_t position) const { return description_.grown.contains(position); }
  bool wants_output(size_t position) const;

  Value input(size_t position);
  std::optional<Value> optional_input(size_t position);
  std::vector<Value> all_inputs();
  Object object(size_t position);
  /// For the operators that take a tensor with a coding. All others refuse it.
  Coded coded_input(size_t position);
  std::optional<Coded> optional_coded_input(size_t position);
  /// From now on, that input is its carrier. Returns the coding that it had.
  const Coding* uncode_input(size_t position);

  /// From now on, inputs that are 16-bit floats are float32.
  void widen_inputs();

  /// The value of something that decides a shape. The model is specialised on it if it depends on
  /// an input, so whatever can be computed in the graph should be.
  Tensor value_of(Value value) { return shape_values_.value_of(value); }
  Extents integers_of(Value value);
  Extent integer_of(Value value);

  template <class Kind>
  std::optional<Kind> attribute(const std::string& name) {
    asked_attributes_.insert(name);
    const auto found = description_.attributes.find(name);
    if (found == description_.attributes.end()) return std::nullopt;
    if (const Kind* value = std::get_if<Kind>(&found->second)) return *value;
    throw InputError("attribute {} has the wrong type", quote(name));
  }

  template <class Kind>
  Kind required(const std::string& name) {
    if (std::optional<Kind> value = attribute<Kind>(name)) return *value;
    throw InputError("attribute {} is missing", quote(name));
  }

  /// An attribute that is a tensor, a number, a string or a list, as a constant.
  std::optional<Coded> constant(const std::string& name);
  Coded constant_string(const std::string& text);

  int64_t integer(const std::string& name, int64_t otherwise);
  float real(const std::string& name, float otherwise);
  bool flag(const std::string& name, bool otherwise = false);
  /// One of the `choices`, of which the first is the default.
  std::string choice(const std::string& name, const std::vector<std::string>& choices);

  /// Integers that were the attribute `name` until opset `since` made them an input.
  std::optional<Extents> integers(const std::string& name, int64_t since, size_t position);

  /// Accepts an attribute that cannot affect the outputs at inference.
  void ignore(const std::string& name) { asked_attributes_.insert(name); }

  /// Those of these attributes that it has, for another operator to read.
  Attributes handed_over(const std::vector<std::string>& names);
  OnnxNode another(NodeDescription description) const {
    return {builder_, shape_values_, keys_, strings_, std::move(description)};
  }

  /// Throws UnsupportedError if it has that input.
  void refuse_input(size_t position, std::string_view name);
  void require_all_understood() const;

 private:
  Builder& builder_;
  ShapeValues& shape_values_;
  RandomKeys& keys_;
  const StringTable& strings_;
  NodeDescription description_;
  std::set<std::string> asked_attributes_;
  size_t asked_inputs_ = 0;
};

/// Throws InputError for an object that is none, and UnsupportedError for one with a coding.
Value as_tensor(const Object& object);

Object object_of(const Coded& coded);
/// Of its elements.
std::string_view type_name(const Coded& coded);

/// Those of a sequence, or the tensor itself or its carrier, or none.
std::vector<Value> tensors_in(const Object& object);

/// A one-element tensor as a scalar.
Value as_scalar(Value value);

/// Resolves negative axes, and refuses those that are out of range or repeated.
size_t resolve_axis(int64_t axis, size_t rank);
std::vector<size_t> resolve_axes(const Shape& axes, size_t rank);

/// 0 to count - 1.
Shape first_axes(size_t count);

/// Keeps arithmetic on a size, stride or pad from overflowing.
void require_in_range(std::string_view what, const Extents& values, int64_t least);

/// The tensor's name in the model, for a message.
std::string label_of(Value value);

}  // namespace veritune::onnx
