// Convolution and linear algebra.
#include <cmath>

#include "graph/control.h"
#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"
#include "import/onnx/operators/common/products.h"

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

Value scaled(Value x, float factor) {
  if (factor == 1) return x;
  if (is_float(x.dtype())) return x * factor;
  if (factor != std::trunc(factor) || std::abs(factor) >= 0x1p63F) {
    throw UnsupportedError("integers cannot be scaled by {}", factor);
  }
  // By way of int64, a negative factor wraps for an unsigned dtype.
  return x * cast(full(*x.builder, {DType::int64, {}}, factor), x.dtype());
}

Value gemm(OnnxNode& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (b.rank() != 2 || a.rank() == 0 || (a.rank() != 2 && node.opset() < 29)) {
    throw InputError("the operands have shapes {} and {}, but must be matrices",
                     to_string(a.shape()), to_string(b.shape()));
  }
  const Value product =
      scaled(matmul(a, b, node.integer("transA", 0) != 0, node.integer("transB", 0) != 0),
             node.real("alpha", 1));
  const float beta = node.real("beta", 1);
  const std::optional<Value> addend = node.optional_input(2);
  if (!addend || beta == 0) return product;
  return product + scaled(expect_broadcast(*addend, product.shape()), beta);
}

/// [token, selection, column]. A few tokens pick their matrices; for more, it is less work to
/// multiply by all the matrices and to pick the products.
Value selected_products(Value x, Value weights, Value groups, bool transposed) {
  if (element_count(groups.shape()).typical() < weights.shape()[0]) {
    const Value rows = unsqueeze(unsqueeze(x, 1), 1);
    return pick(matmul(rows, take(weights, 0, groups), false, transposed), 2, 0);
  }
  const Value products = move_axis(matmul(x, weights, false, transposed), 0, 1);
  return gather_along(products, 1, unsqueeze(groups, 2));
}

Value grouped_mat_mul(OnnxNode& node) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const Value indices = node.input(2);
  if (x.rank() != 2 || weights.rank() != 3 || indices.rank() != 2 ||
      indices.shape()[0] != x.shape()[0]) {
    throw InputError(
        "the operands have shapes {}, {} and {}, but must be [M, K], [G, K, N] and [M, S]",
        to_string(x.shape()), to_string(weights.shape()), to_string(indices.shape()));
  }
  const Value groups = checked_indices(indices, weights.shape()[0], false);
  const Value y = selected_products(x, weights, groups, node.integer("transB", 0) != 0);
  const std::optional<Value> bias = node.optional_input(3);
  if (!bias) return y;
  return y + take(expect_shape(*bias, {weights.shape()[0], y.shape()[2]}), 0, groups);
}

/// A step of Gaussian elimination with partial pivoting, on matrices and their determinants so far.
std::vector<Value> eliminate(Value step, const std::vector<Value>& states) {
  const Value k = reshape(step, {1, 1, 1});
  const Value rows = iota(*step.builder, states[0].shape()[1], 1, 3);
  const Value sizes = abs(gather_along(states[0], 2, k));
  const Value best = slice(argsort(where(less(rows, k), -1, sizes), 1, true), 1, 0, 1);
  const Value others = select(equal(rows, best), k, rows);
  const Value swapped = gather_along(states[0], 1, select(equal(rows, k), best, others));

  const Value column = gather_along(swapped, 2, k);
  const Value pivot = gather_along(column, 1, k);
  const Value ratios = column / where(equal(pivot, 0), 1, pivot);
  const Value cleared = swapped - ratios * gather_along(swapped, 1, k);
  const Value negated = -pivot;
  return {select(less(k, rows), cleared, swapped),
          states[1] * select(equal(best, k), pivot, negated)};
}

Value det(OnnxNode& node) {
  const Value x = node.input(0);
  const Extents shape = x.shape();
  if (!is_float(x.dtype()) || shape.size() < 2 || shape.end()[-2] != shape.back()) {
    throw InputError("{} is {}, but must be square matrices of floats", label_of(x),
                     to_string(x.type()));
  }
  const Extents batch(shape.begin(), shape.end() - 2);
  const int64_t count = element_count(batch);
  const int64_t size = shape.back();
  const Value ones = full(node.builder(), {x.dtype(), {count, 1, 1}}, 1);
  if (element_count(shape) == 0) return reshape(ones, batch);
  return reshape(
      repeat(node.builder(), size, {reshape(x, {count, size, size}), ones}, eliminate)[1], batch);
}

}  // namespace

OperatorTable linear_operators() {
  return {
      {"Conv", in_float32(conv)},
      {"Det", in_float32(det)},
      {"Gemm",
       {in_float32(gemm), "For integers, an `alpha` or a `beta` that is not whole is refused."}},
      {"GroupedMatMul",
       {in_float32(grouped_mat_mul),
        "With as many selections in all as there are groups, each token is multiplied by every "
        "group."}},
      {"MatMul", mat_mul},
  };
}

}  // namespace veritune::onnx
