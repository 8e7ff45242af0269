// Operators that normalise a tensor by statistics: its own, or those of its training.
#include <algorithm>

#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"
#include "import/onnx/operators/common/products.h"
#include "import/onnx/operators/common/statistics.h"

namespace veritune::onnx {
namespace {

struct Moments {
  Value mean;
  Value centred;
  Value variance;
};

/// Centres before it squares: the mean of squares less the square of the mean would cancel.
Moments moments_of(Value x, const Axes& axes) {
  const Value centre = mean(x, axes);
  const Value centred = x - centre;
  return {centre, centred, mean(centred * centred, axes)};
}

Value inverse_root(OnnxNode& node, Value variance) {
  return 1 / sqrt(variance + node.real("epsilon", 1e-5F));
}

Value standardized(OnnxNode& node, Value x, const Axes& axes) {
  const Moments moments = moments_of(x, axes);
  return moments.centred * inverse_root(node, moments.variance);
}

DType stash_type(OnnxNode& node) {
  const DType dtype = dtype_from_code(node.integer("stash_type", 1));
  if (!is_float(dtype)) throw InputError("stash_type is {}, but must be a float", name_of(dtype));
  return dtype;
}

/// With at least its own precision, that of the stash, and that of float32.
Value stashed(Value x, DType stash) {
  return stash == DType::float64 ? cast(x, stash) : widened(x);
}

Axes normalized_axes(OnnxNode& node, Value x) {
  return axes_from(resolve_axis(node.integer("axis", -1), x.rank()), x.rank());
}

Results layer_normalization(OnnxNode& node) {
  const Value x = expect_floats(node.input(0));
  const DType stash = stash_type(node);
  const Moments moments = moments_of(stashed(x, stash), normalized_axes(node, x));
  const Value inverse = inverse_root(node, moments.variance);
  const auto parameter = [&](Value given) {
    return cast(expect_broadcast(expect_dtype(given, x.dtype()), x.shape()), inverse.dtype());
  };
  Value y = moments.centred * inverse * parameter(node.input(1));
  if (const std::optional<Value> bias = node.optional_input(2)) y = y + parameter(*bias);
  return {cast(y, x.dtype()), cast(moments.mean, stash), cast(inverse, stash)};
}

Value rms_normalization(OnnxNode& node) {
  const Value x = stashed(expect_floats(node.input(0)), stash_type(node));
  const Value scale = expect_broadcast(expect_floats(node.input(1)), x.shape());
  const Value unit = x * inverse_root(node, mean(x * x, normalized_axes(node, x)));
  const Value factor = widened(scale);
  return cast(cast(unit, factor.dtype()) * factor, scale.dtype());
}

/// By inputs 1 and 2, which are vectors that fill `extents`, the axes after the first.
Value scaled_and_shifted(OnnxNode& node, Value x, Extents extents) {
  const int64_t count = element_count(extents);
  extents.resize(x.rank() - 1, 1);
  const auto parameter = [&](size_t position) {
    return reshape(cast(expect_shape(node.input(position), {count}), x.dtype()), extents);
  };
  const Value scaled = x * parameter(1);
  return scaled + parameter(2);
}

/// Input 1 to 4 of a BatchNormalization, shaped and typed to go with `x`.
Value statistic(OnnxNode& node, size_t position, Value x) {
  const Value given = node.input(position);
  if (node.opset() >= 9 || node.flag("spatial", true)) {
    return cast(per_channel(given, x), x.dtype());
  }
  if (concatenate({x.shape()[0]}, given.shape()) != x.shape()) {
    throw InputError("{} has shape {}, but needs one value for each activation of {}",
                     label_of(given), to_string(given.shape()), to_string(x.shape()));
  }
  return cast(given, x.dtype());
}

Results batch_normalization(OnnxNode& node) {
  const Value given = expect_rank(expect_floats(node.input(0)), 1);
  const bool trains = node.opset() >= 14 && node.flag("training_mode");
  if (!trains && node.wants_output(1)) {
    if (node.opset() < 14) throw UnsupportedError("training mode is not supported before opset 14");
    throw InputError("it has running statistics as outputs, but is not in training mode");
  }
  Value x = widened(given.rank() == 1 ? unsqueeze(given, 1) : given);
  if (node.input(3).dtype() == DType::float64) x = cast(x, DType::float64);
  Axes batch = axes_from(2, x.rank());
  batch.insert(batch.begin(), 0);
  const Value centre = trains ? mean(x, batch) : statistic(node, 3, x);
  const Value centred = x - centre;
  const Value variance = trains ? mean(centred * centred, batch) : statistic(node, 4, x);
  const Value deviation = sqrt(variance + node.real("epsilon", 1e-5F));
  const Value normalized = centred * (statistic(node, 1, x) / deviation);
  const Value y = reshape(cast(normalized + statistic(node, 2, x), given.dtype()), given.shape());

  const double momentum = node.real("momentum", 0.9F);
  if (!trains) return y;
  const auto running = [&](size_t position, Value current) {
    const ValueType type = node.input(position).type();
    const Value kept = statistic(node, position, x) * momentum;
    return reshape(cast(kept + current * (1 - momentum), type.dtype), type.shape);
  };
  return {y, running(3, centre), running(4, variance)};
}

Value instance_normalization(OnnxNode& node) {
  const Value x = expect_floats(expect_rank(node.input(0), 2));
  return scaled_and_shifted(node, standardized(node, x, axes_from(2, x.rank())), {x.shape()[1]});
}

/// Before opset 21 there was a scale and a bias for each group, and not for each channel.
Value group_normalization(OnnxNode& node) {
  const Value x = expect_floats(expect_rank(node.input(0), 2));
  const auto groups = node.required<int64_t>("num_groups");
  Extents shape = x.shape();
  if (groups < 1 || shape[1] % groups != 0) {
    throw InputError("{} channels do not divide into {} groups", shape[1], groups);
  }
  shape[1] /= groups;
  shape.insert(shape.begin() + 1, groups);
  const bool is_old = node.opset() < 21;
  const Value grouped = reshape(stashed(x, is_old ? x.dtype() : stash_type(node)), shape);
  const Value y = scaled_and_shifted(node, standardized(node, grouped, axes_from(2, shape.size())),
                                     {groups, is_old ? Extent(1) : shape[2]});
  return reshape(cast(y, x.dtype()), x.shape());
}

Value mean_variance_normalization(OnnxNode& node) {
  const Value x = expect_floats(node.input(0));
  Axes axes = resolve_axes(node.attribute<Shape>("axes").value_or(Extents{0, 2, 3}), x.rank());
  std::ranges::sort(axes);
  const Moments moments = moments_of(x, axes.empty() ? axes_from(0, x.rank()) : axes);
  const float epsilon = node.opset() < 29 ? 1e-9F : node.real("epsilon", 1e-9F);
  return moments.centred / (sqrt(moments.variance) + epsilon);
}

Value lp_normalization(OnnxNode& node) {
  const Value x = expect_floats(node.input(0));
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) throw InputError("p is {}, but must be 1 or 2", p);
  const size_t axis = resolve_axis(node.integer("axis", -1), x.rank());
  const Value norm = lp_norm(x, {axis}, static_cast<double>(p));
  return x / where(equal(norm, 0), 1, norm);
}

Value local_response_normalization(OnnxNode& node) {
  const Value x = expect_floats(expect_rank(node.input(0), 2));
  const auto size = node.required<int64_t>("size");
  require_in_range("size", {size}, 1);
  const int64_t before = std::min<int64_t>((size - 1) / 2, x.shape()[1]);
  const int64_t after = std::min<int64_t>(size / 2, x.shape()[1]);
  Reduce window{ScalarOp::add, {before + 1 + after}, identity_access(x.rank())};
  window.access[1] += Affine::variable(x.rank()) - before;
  const double weight = node.real("alpha", 1e-4F) / static_cast<double>(size);
  const Value base = reduce(window, x * x, x.shape()) * weight + node.real("bias", 1);
  return x / apply(ScalarOp::pow, base, scalar(x, node.real("beta", 0.75F)));
}

}  // namespace

OperatorTable normalization_operators() {
  constexpr std::string_view stash = "stash_type may raise the precision, but never lowers it.";
  return {
      {"BatchNormalization",
       {batch_normalization,
        "Training mode is refused before opset 14, which first defines its outputs."}},
      {"GroupNormalization", {group_normalization, stash}},
      {"InstanceNormalization", in_float32(instance_normalization)},
      {"LRN", in_float32(local_response_normalization)},
      {"LayerNormalization", {layer_normalization, stash}},
      {"LpNormalization", in_float32(lp_normalization)},
      {"MeanVarianceNormalization", in_float32(mean_variance_normalization)},
      {"RMSNormalization", {rms_normalization, stash}},
  };
}

}  // namespace veritune::onnx
