// Operators that move elements without changing them.
#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"
#include "support/arithmetic.h"

namespace veritune::onnx {
namespace {

Value concat_along(OnnxNode& node) {
  std::vector<Value> inputs = node.all_inputs();
  const size_t axis = resolve_axis(node.required<int64_t>("axis"), inputs.front().rank());
  // An accumulator often starts out as [0, 0], whatever it will hold.
  const Value first = inputs.front();
  std::erase_if(inputs, [&](Value part) {
    const bool is_cache = node.is_grown(0) && part.id == first.id && first.shape()[axis].is_open();
    return !is_cache && part.rank() == first.rank() && part.shape()[axis] == 0 &&
           part.dtype() == first.dtype();
  });
  for (const Value part : inputs) {
    Extents expected = inputs.front().shape();
    if (axis < std::min(part.rank(), expected.size())) expected[axis] = part.shape()[axis];
    if (part.rank() != first.rank() || !agree(part.shape(), expected) ||
        part.dtype() != first.dtype()) {
      const Value other = part.id == inputs.front().id ? first : inputs.front();
      throw InputError("{} is {} and {} is {}, which do not join along axis {}", label_of(other),
                       to_string(other.type()), label_of(part), to_string(part.type()), axis);
    }
  }
  return inputs.empty() ? first : concat(inputs, axis);
}

Value permute(OnnxNode& node) {
  const Value x = node.input(0);
  Extents reversed = first_axes(x.rank());
  std::ranges::reverse(reversed);
  const Extents order = node.attribute<Shape>("perm").value_or(reversed);
  if (order.size() != x.rank()) {
    throw InputError("perm {} does not suit {} dimensions", to_string(order), x.rank());
  }
  return transpose(x, resolve_axes(order, x.rank()));
}

Value expand(OnnxNode& node) {
  const Value x = node.input(0);
  const Extents requested = node.integers_of(node.input(1));
  validate_shape(requested);
  return broadcast_to(x, broadcast_shapes(x.shape(), requested));
}

Value tiled(Value x, const Extents& repeats) {
  Extents shape = x.shape();
  Extents copies;
  Access access(x.rank());
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (!repeats[axis].is(1)) copies.push_back(repeats[axis]);
    if (!shape[axis].is(1) || repeats[axis].is(1)) {
      access[axis] = Affine::variable(copies.size());
      copies.push_back(shape[axis]);
    }
    shape[axis] *= repeats[axis];
  }
  return shape == x.shape() ? x : reshape(view(x, copies, access), shape);
}

Value tile(OnnxNode& node) {
  Value x = node.input(0);
  const Extents repeats = node.integers_of(expect_shape(node.input(1), {std::ssize(x.shape())}));
  require_in_range("repeats", repeats, 0);
  if (2 * x.rank() <= max_rank) return tiled(x, repeats);
  // Each axis that is repeated takes one more for a moment.
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    Extents one(x.rank(), 1);
    one[axis] = repeats[axis];
    x = tiled(x, one);
  }
  return x;
}

Extents split_lengths(OnnxNode& node, Extent extent) {
  const auto count = static_cast<int64_t>(node.output_count());
  const std::optional<Extents> given = node.integers("split", 13, 1);
  const auto stated = node.opset() < 18 ? std::nullopt : node.attribute<int64_t>("num_outputs");
  if (given && !given->empty()) {
    if (stated) throw InputError("it has both split and num_outputs");
    return *given;
  }
  if (count == 0 || stated.value_or(count) != count) {
    throw InputError("num_outputs is {}, but it has {} outputs", stated.value_or(0), count);
  }
  Extents lengths(count, ceil_div(extent, count));
  if (stated) lengths.back() = extent - lengths.front() * (count - 1);
  return lengths;
}

Results split(OnnxNode& node) {
  const Value x = node.input(0);
  const size_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  const Extent extent = x.shape()[axis];
  const Extents lengths = split_lengths(node, extent);
  require_in_range("the lengths", lengths, 0);
  if (lengths.size() != node.output_count() ||
      std::reduce(lengths.begin(), lengths.end()) != extent) {
    throw InputError("the lengths {} do not split an extent of {} into {} outputs",
                     to_string(lengths), extent, node.output_count());
  }
  Results parts;
  Extent start = 0;
  for (const Extent& length : lengths) {
    parts.emplace_back(slice(x, axis, start, length));
    start += length;
  }
  return parts;
}

/// A view's fill is a double that is known on import; any other is selected.
Value view_with_fill(OnnxNode& node, Value x, const Extents& shape, const Access& access) {
  if (node.opset() < 11) {
    return view(x, shape, access, Scalar::of(x.dtype(), node.real("value", 0)).as<double>());
  }
  const std::optional<Value> given = node.optional_input(2);
  if (!given) return view(x, shape, access);
  const Value fill = as_scalar(expect_dtype(*given, x.dtype()));
  const std::optional<Tensor> known = node.shape_values().constant_of(fill);
  if (known && Scalar::of(x.dtype(), known->at(0)) == known->element(0)) {
    return view(x, shape, access, known->at(0));
  }
  const Value is_inside = view(full(node.builder(), {DType::boolean, x.shape()}, 1), shape, access);
  return select(is_inside, view(x, shape, access), fill);
}

/// The element that stands for a position which may be outside an axis.
int64_t padded_from(int64_t position, int64_t extent, std::string_view mode) {
  if (mode == "edge" || extent == 1) return std::clamp<int64_t>(position, 0, extent - 1);
  const int64_t period = mode == "wrap" ? extent : 2 * (extent - 1);
  const int64_t phase = position - floor_div(position, period) * period;
  return phase < extent ? phase : period - phase;
}

/// The same as nodes, for a padding that is shorter than the axis.
Value padded_from(Value positions, Extent extent, std::string_view mode) {
  if (mode == "edge") return min(max(positions, 0), extent - 1);
  if (mode == "wrap") {
    return apply(ScalarOp::rem, positions + extent, scalar(positions, 0) + extent);
  }
  return extent - 1 - abs(abs(positions) - (extent - 1));
}

Value pad_from_itself(Value x, size_t axis, Extent before, Extent after, std::string_view mode) {
  const Extent first = std::max<Extent>(-before, 0);
  const Extent kept = x.shape()[axis] - first + std::min<Extent>(after, 0);
  const Extent length = x.shape()[axis] + before + after;
  if (length == 0 || (before <= 0 && after <= 0)) return slice(x, axis, first, length);
  if (kept <= 0) throw InputError("axis {} has no element left to pad with", axis);
  if (length.is_open() && (mode == "edge" || (before < kept && after < kept))) {
    return take(x, axis,
                padded_from(iota(*x.builder, length) - (before + first), kept, mode) + first);
  }
  const Tensor table({DType::int64, {length}});
  const std::span<int64_t> sources = table.elements<int64_t>();
  for (int64_t i = 0; i < length; ++i) {
    sources[i] = first + padded_from(i - before - first, kept, mode);
  }
  return take(x, axis, x.builder->constant(table));
}

Value pad(OnnxNode& node) {
  Value x = node.input(0);
  std::vector<std::string> modes{"constant", "reflect", "edge"};
  if (node.opset() >= 19) modes.emplace_back("wrap");
  const std::string mode = node.choice("mode", modes);
  const Extents pads = node.integers("pads", 11, 1).value_or(Extents());
  require_in_range("pads", pads, -max_elements);
  const auto given_axes = node.opset() < 18 ? std::nullopt : node.optional_input(3);
  const std::vector<size_t> axes = resolve_axes(
      given_axes ? Shape(node.integers_of(*given_axes)) : first_axes(x.rank()), x.rank());
  if (pads.size() != 2 * axes.size()) {
    throw InputError("pads {} must have {} values", to_string(pads), 2 * axes.size());
  }
  Extents shape = x.shape();
  Access access = identity_access(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    shape[axes[i]] += pads[i] + pads[axes.size() + i];
    access[axes[i]] += -pads[i];
  }
  validate_shape(shape);
  if (mode == "constant") return view_with_fill(node, x, shape, access);
  // The other modes have no use for a fill.
  if (node.opset() < 11) {
    node.ignore("value");
  } else {
    node.object(2);
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    x = pad_from_itself(x, axes[i], pads[i], pads[axes.size() + i], mode);
  }
  return x;
}

Value center_crop_pad(OnnxNode& node) {
  const Value x = node.input(0);
  const std::vector<size_t> axes =
      resolve_axes(node.attribute<Shape>("axes").value_or(first_axes(x.rank())), x.rank());
  const Extents extents = node.integers_of(expect_shape(node.input(1), {std::ssize(axes)}));
  require_in_range("shape", extents, 0);
  Extents shape = x.shape();
  Access access = identity_access(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    access[axes[i]] += (std::exchange(shape[axes[i]], extents[i]) - extents[i]) / 2;
  }
  return view(x, shape, access);
}

Value slice_axes(OnnxNode& node) {
  const Value x = node.input(0);
  const std::optional<Extents> starts = node.integers("starts", 10, 1);
  const std::optional<Extents> ends = node.integers("ends", 10, 2);
  if (!starts || !ends) throw InputError("its starts or ends are missing");
  const size_t count = starts->size();
  const std::vector<size_t> axes =
      resolve_axes(node.integers("axes", 10, 3).value_or(first_axes(count)), x.rank());
  const auto given_steps = node.opset() < 10 ? std::nullopt : node.optional_input(4);
  const Extents steps = given_steps ? node.integers_of(*given_steps) : Extents(count, 1);
  if (ends->size() != count || axes.size() != count || steps.size() != count) {
    throw InputError("its starts, ends, axes and steps differ in length");
  }
  Extents shape = x.shape();
  Access access = identity_access(x.rank());
  for (size_t i = 0; i < count; ++i) {
    if (steps[i] == 0) throw InputError("a step is 0");
    const Extent extent = shape[axes[i]];
    if (extent == 0) continue;
    const int64_t longest = std::min(extent.bounds().high, max_elements);
    const int64_t step = std::clamp<int64_t>(steps[i], -longest, longest);
    const auto resolve = [&](Extent index, int64_t least) -> Extent {
      const Extent most = step > 0 ? extent : extent - 1;
      // No tensor is this long, whatever the ranges allow.
      if (!index.is_open() && (index > max_elements || index < -max_elements)) {
        return index > 0 ? most : Extent(least);
      }
      return std::clamp<Extent>(index < 0 ? index + extent : index, least, most);
    };
    const Extent start = resolve((*starts)[i], 0);
    const Extent end = resolve((*ends)[i], step > 0 ? 0 : -1);
    shape[axes[i]] =
        std::max<Extent>(0, ceil_div(step > 0 ? end - start : start - end, std::abs(step)));
    access[axes[i]] = access[axes[i]] * step + start;
  }
  return view(x, shape, access);
}

int64_t block_size(OnnxNode& node) {
  const auto size = node.required<int64_t>("blocksize");
  require_in_range("blocksize", {size}, 1);
  return size;
}

/// Whether the elements of one block are neighbours in depth. Opset `since` brought the choice.
bool keeps_blocks_together(OnnxNode& node, int64_t since) {
  return node.opset() >= since && node.choice("mode", {"DCR", "CRD"}) == "CRD";
}

Value depth_to_space(OnnxNode& node) {
  const Value x = expect_rank(node.input(0), 4, 4);
  const Extents shape = x.shape();
  const int64_t block = block_size(node);
  if (shape[1] % (block * block) != 0) {
    throw InputError("{} channels do not fill blocks of {} by {}", shape[1], block, block);
  }
  const int64_t depth = shape[1] / (block * block);
  const Extents blocks{shape[0], depth, shape[2], block, shape[3], block};
  validate_shape(blocks);
  const auto axis = Affine::variable;
  const Affine place = axis(3) * block + axis(5);
  const Affine channel =
      keeps_blocks_together(node, 11) ? axis(1) * (block * block) + place : place * depth + axis(1);
  return reshape(view(x, blocks, {axis(0), channel, axis(2), axis(4)}),
                 {shape[0], depth, shape[2] * block, shape[3] * block});
}

Value space_to_depth(OnnxNode& node) {
  const Value x = expect_rank(node.input(0), 4, 4);
  const Extents shape = x.shape();
  const int64_t block = block_size(node);
  if (shape[2] % block != 0 || shape[3] % block != 0) {
    throw InputError("the shape {} does not divide into blocks of {}", to_string(shape), block);
  }
  const Extent height = shape[2] / block;
  const Extent width = shape[3] / block;
  const Value blocks = reshape(x, {shape[0], shape[1], height, block, width, block});
  const Value moved = keeps_blocks_together(node, 28) ? transpose(blocks, {0, 1, 3, 5, 2, 4})
                                                      : transpose(blocks, {0, 3, 5, 1, 2, 4});
  return reshape(moved, {shape[0], shape[1] * block * block, height, width});
}

Value reverse_sequence(OnnxNode& node) {
  const Value x = expect_rank(node.input(0), 2);
  const size_t time = node.flag("time_axis") ? 1 : 0;
  const size_t batch = node.flag("batch_axis", true) ? 1 : 0;
  if (time == batch) throw InputError("time_axis and batch_axis are both {}", time);
  Extents spread(x.rank(), 1);
  spread[batch] = x.shape()[batch];
  const Value given = expect_shape(expect_dtype(node.input(1), DType::int64), {spread[batch]});
  const Value lengths = reshape(given, spread);
  const int64_t longest = x.shape()[time];
  require_all(less(-1, lengths) & less(lengths, static_cast<double>(longest + 1)), lengths,
              fmt::format("the length {{}} is not from 0 to {}", longest));
  const Value times = iota(node.builder(), longest, time, x.rank());
  return gather_along(x, time, where(less(times, lengths), lengths - 1 - times, times));
}

}  // namespace

OperatorTable movement_operators() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Concat", concat_along},
      {"DepthToSpace", depth_to_space},
      {"Expand", expand},
      {"Pad",
       {pad, "Negative pads remove elements first; the rest are then reflected or repeated."}},
      {"ReverseSequence", reverse_sequence},
      {"Slice",
       {slice_axes,
        "With a negative step, an end of INT64_MAX is clamped to the last element, and so gives "
        "nothing."}},
      {"SpaceToDepth", space_to_depth},
      {"Split", {split, "It is an error if all parts but the last already exceed the extent."}},
      {"Tile", tile},
      {"Transpose", permute},
  };
}

}  // namespace veritune::onnx
