// The losses of classification.

#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"
#include "import/onnx/operators/common/statistics.h"

namespace veritune::onnx {
namespace {

Value scores_of(OnnxNode& node) {
  return expect_rank(expect_floats(node.input(0)), 2);
}

Value loss_from(OnnxNode& node, Value log_probabilities) {
  Builder& builder = node.builder();
  Shape shape = log_probabilities.shape();
  const int64_t classes = shape[1];
  shape.erase(shape.begin() + 1);
  expect_shape(node.input(1), shape);
  const Value given = as_int64(node.input(1));
  const std::optional<int64_t> ignored = node.attribute<int64_t>("ignore_index");
  const Value is_ignored = ignored
                               ? equal(given, builder.constant(Tensor::of<int64_t>({}, {*ignored})))
                               : full(builder, {DType::boolean, shape}, 0);
  const Value labels = checked_indices(where(is_ignored, 0, given), classes, false);

  Value weights = scalar(log_probabilities, 1);
  if (const std::optional<Value> by_class = node.optional_input(2)) {
    expect_shape(*by_class, {classes});
    weights = take(*by_class, 0, labels);
  }
  const Value picked = reshape(gather_along(log_probabilities, 1, unsqueeze(labels, 1)), shape);
  const Value losses = where(is_ignored, 0, -picked * weights);
  const std::string reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const auto total = [&](Value x) {
    return reshape(reduce(ScalarOp::add, x, axes_from(0, x.rank())), {});
  };
  const Value sum = total(losses);
  return reduction == "sum" ? sum : sum / total(where(is_ignored, 0, weights));
}

Value negative_log_likelihood(OnnxNode& node) {
  return loss_from(node, scores_of(node));
}

Values cross_entropy(OnnxNode& node) {
  const Value log_probabilities = log_softmax(scores_of(node), {1});
  return {loss_from(node, log_probabilities), log_probabilities};
}

}  // namespace

OperatorTable loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", in_float32(negative_log_likelihood)},
      {"SoftmaxCrossEntropyLoss", in_float32(cross_entropy)},
  };
}

}  // namespace veritune::onnx
