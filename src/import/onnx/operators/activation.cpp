// Activations, and the trigonometric and hyperbolic functions.
#include <numbers>

#include "import/onnx/operators.h"
#include "import/onnx/operators/common/activations.h"
#include "import/onnx/operators/common/expectations.h"

namespace veritune::onnx {
namespace {

/// An operator on a tensor of floats, with attributes.
Build of_floats(Value (*op)(OnnxNode&, Value)) {
  return in_float32([=](OnnxNode& node) { return op(node, expect_floats(node.input(0))); });
}

/// One without.
Build of_floats(Value (*op)(Value)) {
  return in_float32([=](OnnxNode& node) { return op(expect_floats(node.input(0))); });
}

template <ScalarOp Applied>
Value primitive(Value x) {
  return apply(Applied, x);
}

Value relu(OnnxNode& node) {
  return max(node.input(0), 0);
}

Value parametric_relu(OnnxNode& node) {
  const Value x = node.input(0);
  return where(less(x, 0), x * expect_broadcast(node.input(1), x.shape()), x);
}

Value leaky_relu_by(OnnxNode& node, Value x) {
  return leaky_relu(x, node.real("alpha", 0.01F));
}

Value thresholded_relu(OnnxNode& node, Value x) {
  return where(less(node.real("alpha", 1), x), x, 0);
}

Value hard_sigmoid_by(OnnxNode& node, Value x) {
  return hard_sigmoid(x, node.real("alpha", 0.2F), node.real("beta", 0.5F));
}

Value hard_swish(Value x) {
  return x * hard_sigmoid(x, 1.0 / 6, 0.5);
}

Value elu_by(OnnxNode& node, Value x) {
  return elu(x, node.real("alpha", 1));
}

Value selu(OnnxNode& node, Value x) {
  return elu(x, node.real("alpha", 1.6732632F)) * node.real("gamma", 1.050701F);
}

Value celu(OnnxNode& node, Value x) {
  const float alpha = node.real("alpha", 1);
  return max(x, 0) + min(apply(ScalarOp::expm1, x / alpha) * alpha, 0);
}

Value mish(Value x) {
  return x * tanh(softplus(x));
}

Value swish(OnnxNode& node, Value x) {
  const float alpha = node.real("alpha", 1);
  return x * sigmoid(alpha == 1 ? x : x * alpha);
}

Value gelu(Value x) {
  const Value gate = apply(ScalarOp::erf, x * (std::numbers::sqrt2 / 2)) + 1;
  return x * 0.5 * gate;
}

/// Gelu's approximation by tanh. (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
Value tanh_gelu(Value x) {
  constexpr double scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * (x * x * (0.044715 * scale) + scale));
}

Value gelu_by(OnnxNode& node, Value x) {
  return node.choice("approximate", {"none", "tanh"}) == "tanh" ? tanh_gelu(x) : gelu(x);
}

template <Value (*Gate)(OnnxNode&, Value)>
Value gated(OnnxNode& node, Value x) {
  return Gate(node, x) * expect_shape(node.input(1), x.shape());
}

Value shrink(OnnxNode& node) {
  const Value x = node.input(0);
  const double bias = node.real("bias", 0);
  const double limit = node.real("lambd", 0.5F);
  // An integer's scalar truncates, which for a positive limit keeps both comparisons exact.
  if (!is_float(x.dtype()) && (limit < 0 || Scalar::of(x.dtype(), bias).as<double>() != bias)) {
    throw UnsupportedError("bias {} and lambd {} do not suit {}", bias, limit, name_of(x.dtype()));
  }
  return where(less(x, -limit), x + bias, where(less(limit, x), x - bias, 0));
}

Value error_function(OnnxNode& node) {
  const Value x = node.input(0);
  if (is_integer(x.dtype())) throw UnsupportedError("integers are not supported");
  return apply(ScalarOp::erf, x);
}

Value tangent(Value x) {
  return apply(ScalarOp::sin, x) / apply(ScalarOp::cos, x);
}

Value arc_sine(Value x) {
  return apply(ScalarOp::atan, x / (sqrt((1 - x) * (1 + x)) + 1)) * 2;
}

Value arc_cosine(Value x) {
  return apply(ScalarOp::atan, sqrt((1 - x) / (1 + x))) * 2;
}

/// An odd function, from its values on the positive side. A zero keeps its sign.
template <Value (*Positive)(Value)>
Value odd(Value x) {
  const Value size = Positive(abs(x));
  return where(less(x, 0), -size, where(equal(x, 0), x, size));
}

/// Finite for a little longer than exp(x) is.
Value half_exp(Value x) {
  const Value root = exp(x * 0.5);
  return root * 0.5 * root;
}

Value hyperbolic_sine(Value x) {
  const Value excess = apply(ScalarOp::expm1, x);
  return where(less(x, 20), (excess + excess / (excess + 1)) * 0.5, half_exp(x));
}

Value hyperbolic_cosine(Value x) {
  const Value half = half_exp(abs(x));
  return half + 0.25 / half;
}

/// Both inverses are log(2x) long before the square of x overflows.
Value log_of_double_if_large(Value x, Value otherwise) {
  return where(less(1e9, x), log(x) + std::numbers::ln2, otherwise);
}

Value area_sine(Value x) {
  const Value square = x * x;
  return log_of_double_if_large(x, apply(ScalarOp::log1p, x + square / (sqrt(square + 1) + 1)));
}

Value area_cosine(Value x) {
  const Value excess = x - 1;
  return log_of_double_if_large(x, apply(ScalarOp::log1p, excess + sqrt(excess) * sqrt(x + 1)));
}

Value area_tangent(Value x) {
  return apply(ScalarOp::log1p, x * 2 / (1 - x)) * 0.5;
}

}  // namespace

OperatorTable activation_operators() {
  constexpr std::string_view product = "Minus infinity gives NaN, as the formula's product does.";
  return {
      {"Acos", of_floats(arc_cosine)},
      {"Acosh", of_floats(area_cosine)},
      {"Asin", of_floats(arc_sine)},
      {"Asinh", of_floats(odd<area_sine>)},
      {"Atan", of_floats(primitive<ScalarOp::atan>)},
      {"Atanh", of_floats(odd<area_tangent>)},
      {"Celu", of_floats(celu)},
      {"Cos", of_floats(primitive<ScalarOp::cos>)},
      {"Cosh", of_floats(hyperbolic_cosine)},
      {"Elu", of_floats(elu_by)},
      {"Erf", {error_function, "Integers, which opset 13 withdrew, are refused."}},
      {"GeGLU", of_floats(gated<gelu_by>)},
      {"Gelu", {of_floats(gelu_by), product}},
      {"HardSigmoid", of_floats(hard_sigmoid_by)},
      {"HardSwish", {of_floats(hard_swish), product}},
      {"LeakyRelu", of_floats(leaky_relu_by)},
      {"Mish", {of_floats(mish), product}},
      {"PRelu", parametric_relu},
      {"Relu", relu},
      {"Selu", of_floats(selu)},
      {"Shrink",
       {in_float32(shrink),
        "On integers, a negative lambd is refused, and so is a bias that the dtype cannot hold."}},
      {"Sigmoid", of_floats(sigmoid)},
      {"Sin", of_floats(primitive<ScalarOp::sin>)},
      {"Sinh", of_floats(odd<hyperbolic_sine>)},
      {"Softplus", of_floats(softplus)},
      {"Softsign", {of_floats(softsign), "Infinity gives NaN, as the formula's quotient does."}},
      {"SwiGLU", of_floats(gated<swish>)},
      {"Swish", {of_floats(swish), product}},
      {"Tan", of_floats(tangent)},
      {"Tanh", of_floats(primitive<ScalarOp::tanh>)},
      {"ThresholdedRelu", of_floats(thresholded_relu)},
  };
}

}  // namespace veritune::onnx
