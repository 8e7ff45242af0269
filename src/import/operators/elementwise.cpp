// Arithmetic and activations.
#include <limits>

#include "import/operators.h"

namespace veritune::onnx {
namespace {

template <Function Applied>
Value unary(OnnxNode& node) {
  return apply(Applied, node.input(0));
}

template <Function Applied>
Value binary(OnnxNode& node) {
  return apply(Applied, node.input(0), node.input(1));
}

template <Function Applied>
Value variadic(OnnxNode& node) {
  const std::vector<Value> inputs = node.all_inputs();
  Value result = inputs.front();
  for (size_t i = 1; i < inputs.size(); ++i) result = apply(Applied, result, inputs[i]);
  return result;
}

Value relu(OnnxNode& node) {
  return max(node.input(0), 0);
}

Value leaky_relu(OnnxNode& node) {
  const Value x = node.input(0);
  return max(x, 0) + min(x, 0) * node.real("alpha", 0.01F);
}

/// A bound that is left out is the dtype's largest finite value, so infinities are clipped too.
Value clip(OnnxNode& node) {
  const Value x = node.input(0);
  const auto bound = [&](const std::string& name, size_t position, bool is_lower) {
    if (node.opset() < 11) {
      constexpr float largest = std::numeric_limits<float>::max();
      return scalar(x, node.real(name, is_lower ? -largest : largest));
    }
    if (const auto given = node.optional_input(position)) return as_scalar(*given);
    if (!is_float(x.dtype())) return scalar(x, is_lower ? -INFINITY : INFINITY);
    const double largest = x.dtype() == DType::float64 ? std::numeric_limits<double>::max()
                                                       : std::numeric_limits<float>::max();
    return scalar(x, is_lower ? -largest : largest);
  };
  const Value above_lower = max(x, bound("min", 1, true));
  return min(above_lower, bound("max", 2, false));
}

Value sigmoid(OnnxNode& node) {
  return 1 / (exp(-node.input(0)) + 1);
}

Value ramp(Value x, double slope, double offset) {
  return min(max(x * slope + offset, 0), 1);
}

Value hard_sigmoid(OnnxNode& node) {
  return ramp(node.input(0), node.real("alpha", 0.2F), node.real("beta", 0.5F));
}

Value hard_swish(OnnxNode& node) {
  return node.input(0) * ramp(node.input(0), 1.0 / 6, 0.5);
}

Value identity(OnnxNode& node) {
  return node.input(0);
}

Value dropout(OnnxNode& node) {
  node.ignore(node.opset() < 12 ? "ratio" : "seed");
  if (const auto training = node.opset() < 12 ? std::nullopt : node.optional_input(2)) {
    if (node.value_of(as_scalar(*training)).bytes()[0] != std::byte{0}) {
      throw UnsupportedError("training mode is not supported");
    }
  }
  return node.input(0);
}

Value cast_to(OnnxNode& node) {
  // These two concern only the 8-bit float types.
  node.ignore("saturate");
  node.ignore("round_mode");
  return cast(node.input(0), dtype_from_code(node.required<int64_t>("to")));
}

}  // namespace

OperatorTable elementwise_operators() {
  return {
      {"Abs", unary<Function::abs>},
      {"Add", binary<Function::add>},
      {"Cast", cast_to},
      {"Clip", clip},
      {"Div", binary<Function::div>},
      {"Dropout", dropout},
      {"Exp", unary<Function::exp>},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", hard_swish},
      {"Identity", identity},
      {"LeakyRelu", leaky_relu},
      {"Max", variadic<Function::max>},
      {"Min", variadic<Function::min>},
      {"Mul", binary<Function::mul>},
      {"Neg", unary<Function::neg>},
      {"Relu", relu},
      {"Sigmoid", sigmoid},
      {"Sqrt", unary<Function::sqrt>},
      {"Sub", binary<Function::sub>},
      {"Sum", variadic<Function::add>},
  };
}

}  // namespace veritune::onnx
