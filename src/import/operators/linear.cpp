// Convolution, matrix products, and BatchNormalization, which is linear at inference.
#include "import/operators.h"
#include "import/operators/products.h"

namespace veritune::onnx {
namespace {

Value conv(OnnxNode& node) {
  const Value x = node.input(0);
  const Value weight = node.input(1);
  const Value y =
      convolve(x, weight, node.integer("group", 1), convolution_window(node, x, weight));
  const std::optional<Value> bias = node.optional_input(2);
  return bias ? y + per_channel(*bias, y) : y;
}

Value mat_mul(OnnxNode& node) {
  return matmul(node.input(0), node.input(1));
}

Value gemm(OnnxNode& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (b.rank() != 2 || a.rank() == 0 || (a.rank() != 2 && node.opset() < 29)) {
    throw InputError("the operands have shapes {} and {}, but must be matrices",
                     to_string(a.shape()), to_string(b.shape()));
  }
  const auto scaled = [](Value x, float factor) { return factor == 1 ? x : x * factor; };
  const Value product =
      scaled(matmul(a, b, node.flag("transA"), node.flag("transB")), node.real("alpha", 1));
  const float beta = node.real("beta", 1);
  const std::optional<Value> addend = node.optional_input(2);
  if (!addend || beta == 0) return product;
  if (broadcast_shapes(product.shape(), addend->shape()) != product.shape()) {
    throw InputError("{} of shape {} does not broadcast to {}", label_of(*addend),
                     to_string(addend->shape()), to_string(product.shape()));
  }
  return product + scaled(*addend, beta);
}

Value batch_normalization(OnnxNode& node) {
  node.ignore("momentum");
  if (node.output_count() > 1 || (node.opset() >= 14 && node.flag("training_mode"))) {
    throw UnsupportedError("training mode is not supported");
  }
  if (node.opset() < 9 && !node.flag("spatial", true)) {
    throw UnsupportedError("spatial=0 is not supported");
  }
  const Value x = node.input(0);
  const auto statistic = [&](size_t position) { return per_channel(node.input(position), x); };
  const Value deviation = sqrt(statistic(4) + node.real("epsilon", 1e-5F));
  const Value factor = statistic(1) / deviation;
  const Value scaled = (x - statistic(3)) * factor;
  return scaled + statistic(2);
}

}  // namespace

OperatorTable linear_operators() {
  return {
      {"BatchNormalization", batch_normalization},
      {"Conv", conv},
      {"Gemm", gemm},
      {"MatMul", mat_mul},
  };
}

}  // namespace veritune::onnx
