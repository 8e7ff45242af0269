// Operators that move elements without changing them.
#include <algorithm>
#include <utility>

#include "import/operators.h"
#include "support/arithmetic.h"

namespace veritune::onnx {
namespace {

Value concat_along(OnnxNode& node) {
  std::vector<Value> inputs = node.all_inputs();
  const size_t axis = resolve_axis(node.required<int64_t>("axis"), inputs.front().rank());
  const Value whole = concat(inputs, axis);
  const size_t empty = std::erase_if(inputs, [&](Value part) { return part.shape()[axis] == 0; });
  return empty == 0 || inputs.empty() ? whole : concat(inputs, axis);
}

Value permute(OnnxNode& node) {
  const Value x = node.input(0);
  Shape reversed = first_axes(x.rank());
  std::ranges::reverse(reversed);
  const Shape order = node.attribute<Shape>("perm").value_or(reversed);
  if (order.size() != x.rank()) {
    throw InputError("perm {} does not suit {} dimensions", to_string(order), x.rank());
  }
  return transpose(x, resolve_axes(order, x.rank()));
}

Value pad(OnnxNode& node) {
  const Value x = node.input(0);
  if (const auto mode = node.attribute<std::string>("mode"); mode && *mode != "constant") {
    throw UnsupportedError("mode {} is not supported", quote(*mode));
  }
  const Shape pads = node.integers("pads", 11, 1).value_or(Shape());
  require_in_range("pads", pads, -max_elements);
  double fill = node.opset() < 11 ? node.real("value", 0) : 0;
  if (const auto given = node.opset() < 11 ? std::nullopt : node.optional_input(2)) {
    fill = node.value_of(as_scalar(*given)).at(0);
  }
  const auto given_axes = node.opset() < 18 ? std::nullopt : node.optional_input(3);
  const std::vector<size_t> axes =
      resolve_axes(given_axes ? node.integers_of(*given_axes) : first_axes(x.rank()), x.rank());
  if (pads.size() != 2 * axes.size()) {
    throw InputError("pads {} must have {} values", to_string(pads), 2 * axes.size());
  }
  Shape shape = x.shape();
  Access access = identity_access(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    shape[axes[i]] += pads[i] + pads[axes.size() + i];
    access[axes[i]] += -pads[i];
  }
  return view(x, shape, access, fill);
}

Value slice(OnnxNode& node) {
  const Value x = node.input(0);
  const std::optional<Shape> starts = node.integers("starts", 10, 1);
  const std::optional<Shape> ends = node.integers("ends", 10, 2);
  if (!starts || !ends) throw InputError("its starts or ends are missing");
  const size_t count = starts->size();
  const std::vector<size_t> axes =
      resolve_axes(node.integers("axes", 10, 3).value_or(first_axes(count)), x.rank());
  const auto given_steps = node.opset() < 10 ? std::nullopt : node.optional_input(4);
  const Shape steps = given_steps ? node.integers_of(*given_steps) : Shape(count, 1);
  if (ends->size() != count || axes.size() != count || steps.size() != count) {
    throw InputError("its starts, ends, axes and steps differ in length");
  }
  Shape shape = x.shape();
  Access access = identity_access(x.rank());
  for (size_t i = 0; i < count; ++i) {
    if (steps[i] == 0) throw InputError("a step is 0");
    const int64_t extent = shape[axes[i]];
    if (extent == 0) continue;
    const int64_t step = std::clamp(steps[i], -extent, extent);
    const auto resolve = [&](int64_t index, int64_t least) {
      return std::clamp(index < 0 ? index + extent : index, least, step > 0 ? extent : extent - 1);
    };
    const int64_t start = resolve((*starts)[i], 0);
    const int64_t end = resolve((*ends)[i], step > 0 ? 0 : -1);
    shape[axes[i]] =
        std::max<int64_t>(0, ceil_div(step > 0 ? end - start : start - end, std::abs(step)));
    access[axes[i]] = access[axes[i]] * step + start;
  }
  return view(x, shape, access);
}

/// With one constant index, as in shape arithmetic, a gather is a slice.
Value gather(OnnxNode& node) {
  const Value x = node.input(0);
  const size_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  const Shape indices = node.integers_of(node.input(1));
  if (indices.size() != 1) throw UnsupportedError("only a single index is supported");
  Shape shape = x.shape();
  const int64_t extent = std::exchange(shape[axis], 1);
  if (indices[0] < -extent || indices[0] >= extent) {
    throw InputError("index {} is out of range for an extent of {}", indices[0], extent);
  }
  Access access = identity_access(x.rank());
  access[axis] = indices[0] < 0 ? indices[0] + extent : indices[0];
  const Value picked = view(x, shape, access);
  const auto place = shape.erase(shape.begin() + static_cast<int64_t>(axis));
  shape.insert(place, node.input(1).rank(), 1);
  return reshape(picked, shape);
}

}  // namespace

OperatorTable movement_operators() {
  return {
      {"Concat", concat_along}, {"Gather", gather},     {"Pad", pad},
      {"Slice", slice},         {"Transpose", permute},
  };
}

}  // namespace veritune::onnx
