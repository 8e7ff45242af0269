// Resize and Upsample work on one axis at a time: gathers, with weights that are folded.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "import/onnx/operators.h"
#include "import/onnx/operators/common/interpolation.h"

namespace veritune::onnx {
namespace {

struct Method {
  std::string mode;
  std::string transformation = "asymmetric";
  std::string rounding = {};  ///< empty before opset 11: down, but up when shrinking
  double cubic_a = 0;
  bool excludes_outside = false;
  bool antialiases = false;
  double extrapolation = 0;

  bool crops() const { return transformation == "tf_crop_and_resize"; }
};

/// From a model's scales it is a float32, and so are the coordinates. From sizes it is exact.
struct Scale {
  double numerator = 1;
  double denominator = 1;
  bool is_float32 = false;
  bool is_open = false;  ///< it is then the axis's output over its input

  double value() const { return numerator / denominator; }
  double rounded(double x) const { return is_float32 ? static_cast<float>(x) : x; }
  double times(double x) const { return rounded(x * numerator / denominator); }
  double into(double x) const { return rounded(x * denominator / numerator); }
};

struct Axis {
  size_t position;
  Extent input;
  Extent output = 0;
  Scale scale = {};
  std::optional<Value> region = {};  ///< its start and its end, if it is cropped
};

Method read_method(OnnxNode& node) {
  if (node.opset() < 11) {
    // Early exporters wrote "bilinear", as opset 1 had it.
    const bool is_nearest = node.choice("mode", {"nearest", "linear", "bilinear"}) == "nearest";
    return {is_nearest ? "nearest" : "linear"};
  }
  std::vector<std::string> transformations{"half_pixel", "pytorch_half_pixel", "align_corners",
                                           "asymmetric", "tf_crop_and_resize"};
  // Opset 13 withdrew it, but tf2onnx goes on writing it.
  transformations.emplace_back("tf_half_pixel_for_nn");
  if (node.opset() >= 19) transformations.emplace_back("half_pixel_symmetric");
  return {node.choice("mode", {"nearest", "linear", "cubic"}),
          node.choice("coordinate_transformation_mode", transformations),
          node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          node.real("cubic_coeff_a", -0.75F),
          node.flag("exclude_outside"),
          node.opset() >= 18 && node.flag("antialias"),
          node.real("extrapolation_value", 0)};
}

int64_t as_extent(double length) {
  if (!(length >= 0 && length <= max_elements)) {
    throw InputError("an extent of {} is not from 0 to {}", length, max_elements);
  }
  return static_cast<int64_t>(length);
}

void apply_scales(OnnxNode& node, const Tensor& scales, std::vector<Axis>& axes) {
  if (scales.type() != TensorType{DType::float32, {std::ssize(axes)}}) {
    throw InputError("scales is {}, but must be float32[{}]", to_string(scales.type()),
                     axes.size());
  }
  for (int64_t i = 0; i < scales.size(); ++i) {
    Axis& axis = axes[i];
    if (!(scales.at(i) > 0)) throw InputError("a scale of {} is not positive", scales.at(i));
    axis.scale = {scales.at(i), 1, true};
    // A scale of a few bits gives an exact product, as long as float32 holds that.
    constexpr int64_t unit = 16;
    const double units = scales.at(i) * unit;
    if (axis.input.is_open() && !axis.region && units == std::floor(units) && units <= 1024) {
      const auto factor = static_cast<int64_t>(units);
      if (factor == unit || axis.input * (factor / std::gcd(factor, unit)) <= 1 << 24) {
        axis.output = axis.input * factor / unit;
        continue;
      }
    }
    auto length = static_cast<double>(axis.input);
    if (axis.region) {
      const Tensor region = node.value_of(*axis.region);
      length = axis.scale.rounded(length * axis.scale.rounded(region.at(1) - region.at(0)));
    }
    axis.output = as_extent(axis.scale.value() == 1 ? length : axis.scale.times(length));
  }
}

void apply_sizes(const Extents& sizes, const std::string& policy, std::vector<Axis>& axes) {
  if (sizes.size() != axes.size()) {
    throw InputError("sizes {} must have {} values", to_string(sizes), axes.size());
  }
  require_in_range("sizes", sizes, 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].output = sizes[i];
    if (axes[i].input == 0) continue;
    if (policy == "stretch" && (sizes[i].is_open() || axes[i].input.is_open())) {
      axes[i].scale.is_open = true;
      continue;
    }
    axes[i].scale = {static_cast<double>(sizes[i]), static_cast<double>(axes[i].input)};
  }
  if (policy == "stretch" || axes.empty()) return;
  const auto [least, most] =
      std::ranges::minmax(axes, {}, [](const Axis& axis) { return axis.scale.value(); });
  for (Axis& axis : axes) {
    axis.scale = policy == "not_larger" ? least.scale : most.scale;
    axis.output = as_extent(axis.scale.times(static_cast<double>(axis.input)) + 0.5);
  }
}

void apply_regions(OnnxNode& node, std::vector<Axis>& axes) {
  const Value roi = widened(node.input(1));
  const int64_t count = std::ssize(axes);
  if (!is_float(roi.dtype()) || roi.shape() != Extents{2 * count}) {
    throw InputError("roi is {}, but must be {} floats", to_string(roi.type()), 2 * count);
  }
  for (int64_t i = 0; i < count; ++i) {
    const Value region = slice(roi, 0, i, 2, count);
    const std::optional<Tensor> known = node.shape_values().constant_of(region);
    axes[i].region = known ? cast(region, DType::float64) : region;
  }
}

std::vector<Axis> read_axes(OnnxNode& node, const Extents& shape, const Method& method) {
  Extents listed = first_axes(shape.size());
  std::string policy = "stretch";
  if (node.opset() >= 18) {
    listed = node.attribute<Shape>("axes").value_or(listed);
    policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  }
  std::vector<Axis> axes;
  for (const size_t axis : resolve_axes(listed, shape.size())) axes.push_back({axis, shape[axis]});

  if (node.opset() < 9) {
    const auto scales = node.required<std::vector<float>>("scales");
    apply_scales(node, Tensor::of<float>({std::ssize(scales)}, scales), axes);
  } else if (node.opset() < 11) {
    apply_scales(node, node.value_of(node.input(1)), axes);
  } else {
    if (method.crops()) apply_regions(node, axes);
    const std::optional<Value> scales = node.optional_input(2);
    const std::optional<Value> sizes = node.optional_input(3);
    const bool has_scales = scales && element_count(scales->shape()) > 0;
    if (!sizes || (has_scales && element_count(sizes->shape()) == 0)) {
      if (!scales) throw InputError("it has neither scales nor sizes");
      apply_scales(node, node.value_of(*scales), axes);
    } else {
      if (has_scales) throw InputError("it has both scales and sizes");
      apply_sizes(node.integers_of(*sizes), policy, axes);
    }
  }
  return axes;
}

double source_of(double x, const Axis& axis, const std::string& transformation) {
  const Scale& scale = axis.scale;
  const auto input = static_cast<double>(axis.input);
  const auto output = static_cast<double>(axis.output);
  if (transformation == "asymmetric") return scale.into(x);
  if (transformation == "align_corners") return output > 1 ? x * (input - 1) / (output - 1) : 0;
  if (transformation == "pytorch_half_pixel" && output == 1) return 0;
  if (transformation == "tf_half_pixel_for_nn") return scale.into(x + 0.5);
  if (transformation != "half_pixel_symmetric") return scale.into(x + 0.5) - 0.5;
  // The specification's formula, rearranged so that the middle falls exactly on the middle.
  return scale.into(x + 0.5 - output / 2) + (input - 1) / 2;
}

/// The same as nodes, for each element of an output that is open or comes from an open input.
Value open_sources(Builder& builder, const Axis& axis, const std::string& transformation) {
  const Value x = cast(iota(builder, axis.output, 1, 2), DType::float64);
  const auto number = [&](const Extent& extent) { return Operand(extent).beside(x); };
  const auto into = [&](Value point) {
    if (axis.scale.is_open) return point * axis.input / axis.output;
    return cast(cast(point / axis.scale.value(), DType::float32), DType::float64);
  };
  if (transformation == "asymmetric") return into(x);
  if (transformation == "align_corners") {
    return x * (axis.input - 1) / max(number(axis.output - 1), 1);
  }
  if (transformation == "tf_half_pixel_for_nn") return into(x + 0.5);
  if (transformation == "half_pixel_symmetric") {
    const Value middle = number(axis.input - 1) / 2;
    return into(x + 0.5 - number(axis.output) / 2) + middle;
  }
  const Value points = into(x + 0.5) - 0.5;
  return transformation == "half_pixel" ? points : where(equal(number(axis.output), 1), 0, points);
}

/// Where in the input each element of the output lies, as [1, output].
Value source_points(Builder& builder, const Axis& axis, const Method& method) {
  if (!axis.region && (axis.input.is_open() || axis.output.is_open())) {
    return open_sources(builder, axis, method.transformation);
  }
  if (!axis.region) {
    const Tensor table({DType::float64, {1, axis.output}});
    const std::span<double> points = table.elements<double>();
    for (size_t i = 0; i < points.size(); ++i) {
      points[i] = source_of(static_cast<double>(i), axis, method.transformation);
    }
    return builder.constant(table);
  }
  // Dividing last keeps a region that ends at 1 from overshooting the last element.
  const auto last = static_cast<double>(axis.input - 1);
  const auto steps = static_cast<double>(axis.output > 1 ? axis.output - 1 : Extent(2));
  const Value step = count_up(*axis.region, axis.output, 1, 2) + (axis.output > 1 ? 0 : 1);
  const Value start = pick(*axis.region, 0, 0);
  const Value end = pick(*axis.region, 0, 1);
  const Value from_start = start * ((steps - step) * last);
  return (from_start + end * (step * last)) / steps;
}

Value nearest_places(Value points, const Axis& axis, const std::string& rounding) {
  if (rounding == "round_prefer_floor") return -floor(0.5 - points);
  if (rounding == "round_prefer_ceil") return floor(points + 0.5);
  const bool is_up = rounding.empty() ? axis.scale.value() < 1 : rounding == "ceil";
  return is_up ? -floor(-points) : floor(points);
}

/// Whether the indices name each element of the axis equally often, and in order.
bool only_repeats(const std::optional<Tensor>& indices, const Axis& axis) {
  if (!indices || axis.output % axis.input != 0) return false;
  const int64_t copies = axis.output / axis.input;
  int64_t position = 0;
  return std::ranges::all_of(indices->elements<int64_t>(),
                             [&](int64_t index) { return index == position++ / copies; });
}

/// The indices that `nearest` takes along an axis.
Value nearest_indices(Value points, const Axis& axis, const Method& method) {
  const Value places = nearest_places(pick(points, 0, 0), axis, method.rounding);
  return cast(clamped(places, 0, axis.input - 1), DType::int64);
}

/// With a whole scale, these methods treat all elements alike, so a short axis speaks for all.
bool only_repeats_when_open(OnnxNode& node, const Axis& axis, const Method& method) {
  constexpr int64_t elements = 5;
  const std::optional<Extent> copies = exact_quotient(axis.output, axis.input);
  if (!copies || copies->is_open() || *copies > 64 || axis.region ||
      method.transformation == "align_corners" || method.transformation == "half_pixel_symmetric" ||
      axis.output > 1 << 20) {
    return false;
  }
  const Axis small{axis.position, elements, elements * *copies,
                   axis.scale.is_open ? Scale{real(*copies)} : axis.scale};
  const Value indices =
      nearest_indices(source_points(node.builder(), small, method), small, method);
  return only_repeats(node.shape_values().constant_of(indices), small);
}

/// Repeats each element as often along each axis as it takes to fill the shape, in one view.
Value repeat_elements(Value x, const Extents& shape) {
  const Extents own = x.shape();
  if (own == shape) return x;
  Extents split;
  Access access;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    access.push_back(Affine::variable(split.size()));
    split.push_back(own[axis]);
    if (!shape[axis].is(own[axis])) split.push_back(shape[axis] / own[axis]);
  }
  return reshape(view(x, split, access), shape);
}

Taps filter_taps(Value points, const Axis& axis, const Method& method) {
  const double scale = method.antialiases && axis.scale.is_open
                           ? real(axis.output) / real(axis.input)
                           : axis.scale.value();
  const double narrowing = method.antialiases ? std::min(scale, 1.0) : 1;
  const bool is_cubic = method.mode == "cubic";
  const int64_t radius = as_extent(std::ceil((is_cubic ? 2 : 1) / narrowing));
  validate_shape(Extents{2 * radius, axis.output});
  Taps taps = taps_around(points, radius, [&](Value distance) {
    return is_cubic ? cubic_filter(distance * narrowing, method.cubic_a)
                    : linear_filter(distance * narrowing);
  });
  if (method.excludes_outside) {
    taps.weights = where(is_inside(taps.places, axis.input), taps.weights, 0);
  }
  return {clamped(taps.places, 0, axis.input - 1),
          taps.weights / reduce(ScalarOp::add, taps.weights, {0})};
}

Value along(Value row, size_t axis, size_t rank) {
  Extents shape(rank, 1);
  shape[axis] = element_count(row.shape());
  return reshape(row, shape);
}

Value interpolate(Value x, const Axis& axis, const Taps& taps) {
  const Value indices = indices_of(taps, axis.input);
  const Value weights = cast(taps.weights, x.dtype());
  const size_t rank = x.rank();
  if (weights.shape()[0] == 2) {
    const auto term = [&](int64_t tap) {
      const Value weight = along(pick(weights, 0, tap), axis.position, rank);
      return take(x, axis.position, pick(indices, 0, tap)) * weight;
    };
    const Value first = term(0);
    return first + term(1);
  }
  Extents shape = x.shape();
  shape[axis.position] = axis.output;
  const Affine tap = Affine::variable(rank);
  Contraction sum{
      {weights.shape()[0]}, identity_access(rank), {tap, Affine::variable(axis.position)}};
  sum.left[axis.position] += tap * axis.output;
  return contract(sum, take(x, axis.position, reshape(indices, {element_count(indices.shape())})),
                  weights, shape);
}

bool is_unchanged(OnnxNode& node, const Axis& axis, const Method& method) {
  // Other methods would shift an axis that keeps its length, or spread an infinity along it.
  const bool would_copy =
      method.mode == "nearest" && method.transformation != "tf_half_pixel_for_nn";
  if (would_copy ? !axis.output.is(axis.input) : axis.output != axis.input) return false;
  if (!axis.region) return axis.scale.value() == 1;
  const std::optional<Tensor> region = node.shape_values().constant_of(*axis.region);
  return region && region->at(0) == 0 && region->at(1) == 1;
}

/// What shrinks comes first, and then inner axes, whose gathers cost the most for each element.
Value resample(OnnxNode& node, Value x, std::vector<Axis> axes, const Method& method,
               const Extents& shape) {
  std::ranges::sort(axes, std::greater(), [](const Axis& axis) {
    return std::pair(surely_at_most(axis.output + 1, axis.input), axis.position);
  });
  const bool is_nearest = method.mode == "nearest";
  Value y = is_nearest ? x : as_real(x);
  std::optional<Value> inside;
  for (const Axis& axis : axes) {
    Value points = source_points(node.builder(), axis, method);
    if (axis.region) {
      const Value here = is_inside(points, axis.input);
      points = where(here, points, 0);
      const Value spread = along(here, axis.position, shape.size());
      inside = inside ? *inside & spread : spread;
    }
    if (!is_nearest) {
      y = interpolate(y, axis, filter_taps(points, axis, method));
      continue;
    }
    const Value indices = nearest_indices(points, axis, method);
    const bool can_wait =
        2 * shape.size() <= max_rank &&
        (axis.input.is_open() ? only_repeats_when_open(node, axis, method)
                              : only_repeats(node.shape_values().constant_of(indices), axis));
    if (!can_wait) y = take(y, axis.position, indices);
  }
  if (!is_nearest) y = saturated(is_float(x.dtype()) ? y : apply(ScalarOp::round, y), x.dtype());
  y = repeat_elements(y, shape);
  return inside ? where(*inside, y, method.extrapolation) : y;
}

Value resize(OnnxNode& node) {
  const Value x = node.input(0);
  const Method method = read_method(node);
  Extents shape = x.shape();
  std::vector<Axis> axes = read_axes(node, shape, method);
  for (const Axis& axis : axes) shape[axis.position] = axis.output;
  validate_shape(shape);
  if (element_count(shape) == 0) return full(node.builder(), {x.dtype(), shape}, 0);
  if (element_count(x.shape()) == 0) {
    throw InputError("{} is empty, and cannot be resized to {}", label_of(x), to_string(shape));
  }
  std::erase_if(axes, [&](const Axis& axis) { return is_unchanged(node, axis, method); });
  return axes.empty() ? x : resample(node, x, axes, method, shape);
}

Value upsample(OnnxNode& node) {
  if (node.opset() > 10) throw InputError("Resize has replaced it since opset 10");
  return resize(node);
}

}  // namespace

OperatorTable resize_operators() {
  return {
      {"Resize",
       {resize,
        "Coordinates are float32 when they come from `scales`, and exact when from `sizes`. "
        "Interpolated integers are rounded to even and saturate; bools are refused. In opset 10, "
        "coordinates are asymmetric, and `nearest` rounds down, but up when shrinking."}},
      {"Upsample", {upsample, "As Resize in opset 10."}},
  };
}

}  // namespace veritune::onnx
