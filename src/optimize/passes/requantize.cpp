#include <algorithm>
#include <cmath>

#include "optimize/passes/codes.h"
#include "optimize/passes/passes.h"
#include "optimize/passes/rewrite.h"
#include "reference/elementwise.h"

namespace veritune {
namespace {

/// How many nodes it looks back from a rounding.
constexpr int reach = 8;

Tensor number(double value) {
  return Tensor::of<double>({}, {value});
}

Tensor in_float64(Value constant) {
  return reference::cast(constant.node().as<Constant>()->value, DType::float64);
}

bool all_within(const Tensor& tensor, double low, double high) {
  return std::ranges::all_of(tensor.elements<double>(), [&](double x) {
    return x == 0 || (std::abs(x) >= low && std::abs(x) <= high);
  });
}

/// sums * scale + shift, and then perhaps clamps. The constants are float64.
struct Linear {
  Value sums;
  Tensor scale;
  Tensor shift = number(0);
  std::vector<std::pair<ScalarOp, double>> clamps = {};
};

std::optional<Linear> with_constant(Linear linear, ScalarOp op, Value constant) {
  const std::optional<double> single = scalar_of(constant.node());
  if (op == ScalarOp::max || op == ScalarOp::min) {
    if (!single) return std::nullopt;
    linear.clamps.emplace_back(op, *single);
    return linear;
  }
  const bool scales = op == ScalarOp::mul || op == ScalarOp::div;
  // A large addend may be there to absorb bits.
  const bool shifts =
      (op == ScalarOp::add || op == ScalarOp::sub) && lies_within(constant, -0x1p16, 0x1p16);
  if (!(scales || shifts) || (!linear.clamps.empty() && !(scales && single > 0))) {
    return std::nullopt;
  }
  const Tensor wide = in_float64(constant);
  linear.shift = combine(op, linear.shift, wide);
  if (shifts) return linear;
  for (auto& [clamp, bound] : linear.clamps) bound = combine(op, number(bound), wide).at(0);
  linear.scale = combine(op, linear.scale, wide);
  const bool fits =
      all_within(linear.scale, 0x1p-120, 0x1p80) && all_within(linear.shift, 0, 0x1p100);
  return fits ? std::optional(linear) : std::nullopt;
}

std::optional<Linear> linear_of(Value value, int depth) {
  const Node node = value.node();
  if (!node.is<Elementwise>() || node.type.dtype != DType::float32 || depth == 0) {
    return std::nullopt;
  }
  if (node.applies(ScalarOp::cast)) {
    const std::optional<Extents> channels = channels_of(value.operand(0));
    if (!channels) return std::nullopt;
    return Linear{value, Tensor::filled({DType::float64, *channels}, 1)};
  }
  if (node.operands.size() != 2 || !value.operand(1).node().is<Constant>()) return std::nullopt;
  const std::optional<Linear> before = linear_of(value.operand(0), depth - 1);
  return before ? with_constant(*before, node.as<Elementwise>()->op, value.operand(1))
                : std::nullopt;
}

/// The same number of steps, with its constants merged if it comes from a product.
Value merged(Value steps) {
  const std::optional<Linear> linear = linear_of(steps, reach);
  if (!linear) return steps;
  const auto rounded = [&](const Tensor& it) {
    return steps.builder->constant(reference::cast(it, DType::float32));
  };
  Value result = linear->sums * rounded(linear->scale);
  if (!all_within(linear->shift, 0, 0)) result = result + rounded(linear->shift);
  for (const auto& [op, bound] : linear->clamps) result = apply(op, result, scalar(result, bound));
  return result.shape() == steps.shape() ? result : steps;
}

/// cast(round(steps) + zero), which saturates.
struct Quantization {
  Value steps;
  Value zero;
  DType dtype;
};

/// As the importer writes it, with a clamp that the cast makes needless.
std::optional<Quantization> quantization_of(Value codes) {
  const DType dtype = codes.dtype();
  if (!codes.node().applies(ScalarOp::cast) || !is_integer(dtype) || size_of(dtype) > 2) {
    return std::nullopt;
  }
  Value value = codes.operand(0);
  for (const auto& [op, side] :
       {std::pair(ScalarOp::min, INFINITY), std::pair(ScalarOp::max, -INFINITY)}) {
    if (!value.node().applies(op) ||
        scalar_of(value.operand(1).node()) != Scalar::of(dtype, side).as<double>()) {
      return std::nullopt;
    }
    value = value.operand(0);
  }
  if (!value.node().applies(ScalarOp::add) || !value.operand(0).node().applies(ScalarOp::round)) {
    return std::nullopt;
  }
  return Quantization{value.operand(0).operand(0), value.operand(1), dtype};
}

Value quantized(const Quantization& how) {
  const Value whole = apply(ScalarOp::round, merged(how.steps));
  return cast(scalar_of(how.zero.node()) == 0.0 ? whole : whole + how.zero, how.dtype);
}

/// Quantising keeps the order of numbers, so it can come before a maximum as well as after it.
bool only_picks(const Node& node) {
  return node.is<Reshape>() || node.is<Concat>() ||
         (node.is<View>() && node.as<View>()->fill == 0) ||
         (node.is<Reduce>() && node.as<Reduce>()->combiner == ScalarOp::max);
}

/// The codes of `x`, from those that it was picked from. `how.steps` is the positive scale.
std::optional<Value> picked_codes(Value x, const Quantization& how, int depth) {
  const double zero = scalar_of(how.zero.node()).value_or(0);
  if (const std::optional<Codes> codes = codes_of(x); codes && codes->scale) {
    const bool is_same = codes->bytes.dtype() == how.dtype &&
                         scalar_of(codes->scale->node()) == scalar_of(how.steps.node()) &&
                         (codes->zero ? scalar_of(codes->zero->node()) : 0.0) == zero;
    return is_same ? codes->bytes : quantized({x / how.steps, how.zero, how.dtype});
  }
  Node node = x.node();
  if (depth == 0 || !only_picks(node)) return std::nullopt;
  Values operands;
  while (operands.size() < node.operands.size()) {
    // Only the outermost node may branch, which bounds the work.
    const Value operand = x.operand(operands.size());
    const std::optional<Value> codes =
        operand.node().is<Concat>() ? std::nullopt : picked_codes(operand, how, depth - 1);
    if (!codes) return std::nullopt;
    operands.push_back(*codes);
  }
  if (auto* view = std::get_if<View>(&node.operation)) view->fill = zero;
  return x.builder->add(node.operation, operands, {how.dtype, node.shape()});
}

Value requantized(const Quantization& how) {
  const Value steps = how.steps;
  const std::optional<double> zero = scalar_of(how.zero.node());
  if (steps.node().applies(ScalarOp::div) && steps.dtype() == DType::float32 &&
      steps.operand(1).rank() == 0 && lies_within(steps.operand(1), least_scale, most_scale) &&
      zero && Scalar::of(how.dtype, *zero).as<double>() == *zero) {
    const std::optional<Value> codes =
        picked_codes(steps.operand(0), {steps.operand(1), how.zero, how.dtype}, reach);
    if (codes) return *codes;
  }
  return quantized(how);
}

}  // namespace

Graph requantize(const Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.run([&](ValueId old) {
    const Value copy = rewriter.copy(old);
    const std::optional<Quantization> how = quantization_of(copy);
    if (!how) return copy;
    const Value codes = requantized(*how);
    return codes.type() == copy.type() ? codes : copy;
  });
}

}  // namespace veritune
