// What a model says of its inputs and outputs, before any shape is fixed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <memory>
#include "import/onnx/types/coding.h"
#include "tensor/signature.h"

namespace veritune {

struct Dimension {
  std::optional<int64_t> extent;
  std::string name;  ///< of one that is open, if it has any
};

/// A sequence travels as the tensors "name[0]", "name[1]" and so on.
struct Declaration {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> dimensions;
  bool is_sequence = false;
  bool is_optional = false;  ///< it may be left out
  bool has_default = false;  ///< an initializer then stands in for it
  /// If its elements are not of `dtype`, but travel as that.
  const onnx::Coding* coding = nullptr;
  /// The model's table of strings, or the keys of maps.
  std::shared_ptr<const std::vector<std::string>> labels = nullptr;
  /// Of a tensor that a state carries: the model's axis along which it grows. The tensor travels
  /// with that axis first, as `dimensions` have it.
  std::optional<size_t> grown_axis = {};
  /// Of an output: only the last position of its last axis but one is wanted.
  bool keeps_last = false;

  bool admits(const Shape& shape) const;
  /// Nothing if a dimension or the rank is open.
  std::optional<Shape> fixed_shape() const;
  std::string item_name(size_t position) const;
  /// Whether a tensor of that name is this, or one of its items.
  bool owns(const std::string& tensor) const;
};

using Declarations = std::vector<Declaration>;

Declarations declarations_of(const Signature& ports);

/// The input that takes a tensor of that name and shape. Throws InputError if there is none.
const Declaration& owner_of(const Declarations& inputs, const std::string& name,
                            const Shape& shape);

/// Of the inputs that may not be left out.
std::vector<std::string> required_names(const Declarations& inputs);

/// Such as `["batch", 3, ?]`.
std::string shape_text(const Declaration& declaration);

/// Adds the shapes that are fixed, or follow from the given ones by a dimension's name. Throws
/// InputError for an unknown name, or a shape that the model does not take.
InputShapes with_implied_shapes(const Declarations& inputs, InputShapes shapes);

/// The first input that needs a shape and has none.
const Declaration* first_open_input(const Declarations& inputs, const InputShapes& shapes);

/// The tensors as the model takes them. One that has no name goes to a lone input, and float64
/// becomes float32 with a warning. Any other mismatch, or a missing input, is an InputError.
NamedTensors admitted(const Declarations& inputs, NamedTensors given);

InputShapes shapes_of(const NamedTensors& tensors);

}  // namespace veritune
