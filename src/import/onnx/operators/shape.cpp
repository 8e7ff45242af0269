// Operators that change a shape and move no element.
#include <algorithm>

#include "import/onnx/operators.h"

namespace veritune::onnx {
namespace {

Value reshape_to(OnnxNode& node) {
  const Value x = node.input(0);
  const Extents requested = node.integers_of(node.input(1));
  const bool zero_copies = node.opset() < 14 || !node.flag("allowzero");
  const auto impossible = [&] {
    return InputError("cannot reshape {} of shape {} to {}", label_of(x), to_string(x.shape()),
                      to_string(requested));
  };
  Extents shape = requested;
  std::optional<size_t> inferred;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && zero_copies) {
      if (axis >= x.rank()) throw impossible();
      shape[axis] = x.shape()[axis];
    } else if (shape[axis] == -1 && !inferred) {
      inferred = axis;
      shape[axis] = 1;
    } else if (shape[axis] < 0) {
      throw impossible();
    }
  }
  validate_shape(shape);
  if (inferred && element_count(shape) == 0) throw impossible();
  if (inferred) {
    // Open extents first, since only a division by a number may leave a remainder.
    Extents divisors = shape;
    std::ranges::stable_partition(divisors, &Extent::is_open);
    shape[*inferred] = element_count(x.shape());
    for (const Extent& divisor : divisors) shape[*inferred] /= divisor;
  }
  if (element_count(shape) != element_count(x.shape())) throw impossible();
  return reshape(x, shape);
}

Value flatten_at(OnnxNode& node) {
  const Value x = node.input(0);
  const Extents shape = x.shape();
  const int64_t axis = node.integer("axis", 1);
  const auto cut = axis == std::ssize(shape)
                       ? shape.end()
                       : shape.begin() + static_cast<int64_t>(resolve_axis(axis, shape.size()));
  return reshape(
      x, {element_count(Extents(shape.begin(), cut)), element_count(Extents(cut, shape.end()))});
}

Value squeeze(OnnxNode& node) {
  const Value x = node.input(0);
  const std::optional<Extents> given = node.integers("axes", 13, 1);
  const std::vector<size_t> axes = resolve_axes(given.value_or(Extents()), x.rank());
  Extents shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const Extent extent = x.shape()[axis];
    const bool removed = given ? std::ranges::count(axes, axis) != 0 : extent == 1;
    if (removed && extent != 1) throw InputError("axis {} has extent {}, not 1", axis, extent);
    if (!removed) shape.push_back(extent);
  }
  return reshape(x, shape);
}

Value unsqueeze(OnnxNode& node) {
  const std::optional<Extents> given = node.integers("axes", 13, 1);
  if (!given) throw InputError("its axes are missing");
  Extents shape = node.input(0).shape();
  validate_shape(Extents(shape.size() + given->size(), 1));
  std::vector<size_t> axes = resolve_axes(*given, shape.size() + given->size());
  std::ranges::sort(axes);
  for (const size_t axis : axes) shape.insert(shape.begin() + static_cast<int64_t>(axis), 1);
  return reshape(node.input(0), shape);
}

}  // namespace

OperatorTable shape_operators() {
  return {
      {"Flatten", flatten_at},
      {"Reshape", reshape_to},
      {"Squeeze", {squeeze, "An `axes` that is given but empty removes nothing."}},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace veritune::onnx
