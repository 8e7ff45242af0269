// Operators whose result is known on import.
#include <algorithm>

#include "import/operators.h"

namespace veritune::onnx {
namespace {

template <class Number>
Tensor list_of(const std::vector<Number>& numbers) {
  return Tensor::of({std::ssize(numbers)}, numbers);
}

Tensor constant_value(OnnxNode& node) {
  if (auto tensor = node.attribute<Tensor>("value")) return *tensor;
  if (auto number = node.attribute<float>("value_float")) return Tensor::of<float>({}, {*number});
  if (auto number = node.attribute<int64_t>("value_int")) return Tensor::of<int64_t>({}, {*number});
  if (auto numbers = node.attribute<std::vector<float>>("value_floats")) return list_of(*numbers);
  if (auto numbers = node.attribute<Shape>("value_ints")) return list_of(*numbers);
  node.require_all_understood();
  throw InputError("it has no value");
}

Value constant(OnnxNode& node) {
  return node.builder().constant(constant_value(node));
}

Value constant_of_shape(OnnxNode& node) {
  const Tensor value = node.attribute<Tensor>("value").value_or(Tensor::of<float>({}, {0}));
  return view(as_scalar(node.builder().constant(value)), node.integers_of(node.input(0)), {});
}

Value shape(OnnxNode& node) {
  const Shape extents = node.input(0).shape();
  const int64_t rank = std::ssize(extents);
  const auto bound = [&](const std::string& name, int64_t otherwise) {
    const int64_t axis = node.opset() >= 15 ? node.integer(name, otherwise) : otherwise;
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", rank));
  return node.builder().constant(list_of(Shape(extents.begin() + start, extents.begin() + end)));
}

}  // namespace

OperatorTable constant_operators() {
  return {{"Constant", constant}, {"ConstantOfShape", constant_of_shape}, {"Shape", shape}};
}

}  // namespace veritune::onnx
