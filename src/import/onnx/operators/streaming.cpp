// Layers that take a state from one call to the next, so that a model can decode token by token.
#include <cmath>

#include "graph/control.h"
#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/activations.h"
#include "import/onnx/operators/common/expectations.h"
#include "import/onnx/operators/common/products.h"

namespace veritune::onnx {
namespace {

struct Heads {
  int64_t query;
  int64_t key;
  int64_t state;
};

Heads read_heads(OnnxNode& node) {
  const auto query = node.required<int64_t>("q_num_heads");
  const auto key = node.required<int64_t>("kv_num_heads");
  const int64_t value = node.opset() >= 29 ? node.integer("v_num_heads", 0) : 0;
  const Heads heads{query, key, value == 0 ? key : value};
  require_in_range("the numbers of heads", {query, key, heads.state}, 1);
  if (query % key != 0 || value % key != 0 || (value != 0 && query != key)) {
    throw InputError("{} query, {} key and {} value heads do not form groups", query, key,
                     heads.state);
  }
  return heads;
}

int64_t head_width(Value packed, int64_t heads) {
  const int64_t width = expect_rank(packed, 3, 3).shape()[2];
  if (width == 0 || width % heads != 0) {
    throw InputError("{} has {} channels, which do not make {} heads", label_of(packed), width,
                     heads);
  }
  return width / heads;
}

/// An input that the update rule needs or forbids, with one of two numbers of channels.
std::optional<Value> rule_input(OnnxNode& node, size_t position, bool is_needed, int64_t narrow,
                                int64_t wide) {
  const std::optional<Value> given = node.optional_input(position);
  if (given.has_value() != is_needed) {
    throw InputError("its update_rule {} input {}", is_needed ? "needs" : "takes no", position);
  }
  if (!given) return std::nullopt;
  Shape shape = node.input(0).shape();
  shape[2] = expect_rank(*given, 3, 3).shape()[2] == narrow ? narrow : wide;
  expect_shape(*given, shape);
  return widened(*given);
}

Values linear_attention(OnnxNode& node) {
  const Value query = expect_floats(node.input(0));
  const Heads heads = read_heads(node);
  const int64_t depth = head_width(query, heads.query);
  const int64_t width = head_width(node.input(2), heads.state);
  const int64_t batch = query.shape()[0];
  const int64_t steps = query.shape()[1];
  expect_shape(node.input(1), {batch, steps, heads.key * depth});
  expect_shape(node.input(2), {batch, steps, heads.state * width});
  const std::string rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const auto decay =
      rule_input(node, 4, rule.starts_with("gated"), heads.state, heads.state * depth);
  const auto rate = rule_input(node, 5, rule.ends_with("delta"), 1, heads.state);
  const float given_scale = node.real("scale", 0);
  const double scale = given_scale != 0 ? given_scale : 1 / std::sqrt(static_cast<double>(depth));
  node.ignore("chunk_size");
  const Shape state_shape{batch, heads.state, depth, width};
  const std::optional<Value> past = node.optional_input(3);
  const Value first = past ? *past : full(node.builder(), {query.dtype(), state_shape}, 0);
  expect_shape(first, state_shape);

  // In the loop a tensor is [batch, key head, state head of that key, rows, columns].
  const int64_t shared = heads.state / heads.key;
  const int64_t queries = heads.query / heads.key;
  const auto step = [&](Value trip, const Values& states) {
    const auto token = [&](Value all, int64_t keys, int64_t members, int64_t rows,
                           int64_t columns) {
      return reshape(widened(take(all, 1, trip)), {batch, keys, members, rows, columns});
    };
    Value state = states[0];
    if (decay) {
      state = state * exp(token(*decay, heads.key, shared, decay->shape()[2] / heads.state, 1));
    }
    const Value key = token(node.input(1), heads.key, 1, depth, 1);
    Value update = token(node.input(2), heads.key, shared, 1, width);
    if (rate) {
      const bool is_one = rate->shape()[2] == 1;
      const Value beta = token(*rate, is_one ? 1 : heads.key, is_one ? 1 : shared, 1, 1);
      update = (update - matmul(key, state, true, false)) * beta;
    }
    state = state + key * update;
    Values next{state, matmul(token(query, heads.key, 1, queries, depth), state) * scale};
    if (node.wants_output(2)) next.push_back(state);
    return next;
  };
  const Value start = reshape(widened(first), {batch, heads.key, shared, depth, width});
  const Values all = repeat(node.builder(), steps, {start}, step);
  const Shape packed{batch, steps, heads.state * queries * width};
  Values results{cast(reshape(move_axis(all[1], 0, 1), packed), query.dtype()),
                 cast(reshape(all[0], state_shape), first.dtype())};
  if (node.wants_output(2)) {
    const Value history = reshape(all[2], concatenate({steps}, state_shape));
    results.push_back(cast(move_axis(history, 0, 1), first.dtype()));
  }
  return results;
}

Values causal_convolution(OnnxNode& node) {
  const Value x = expect_floats(node.input(0));
  const Shape shape = expect_rank(x, 3, 3).shape();
  const Value weight = node.input(1);
  const int64_t taps = expect_rank(weight, 3, 3).shape()[2];
  expect_shape(weight, {shape[1], 1, taps});
  const int64_t dilation = node.opset() >= 29 ? node.integer("dilation", 1) : 1;
  require_in_range("the kernel's size and dilation", {taps, dilation}, 1);
  const Shape state_shape{shape[0], shape[1], (taps - 1) * dilation};
  validate_shape(state_shape);
  const std::optional<Value> past = node.optional_input(3);
  if (past) expect_shape(*past, state_shape);
  const Value samples = past ? concat({*past, x}, 2) : x;
  const int64_t start = past ? 0 : -state_shape[2];

  const Affine channel = Affine::variable(1);
  const Affine tap = Affine::variable(3);
  const Access window{Affine::variable(0), channel, Affine::variable(2) + tap * dilation + start};
  Value y = contract({{taps}, window, {channel, 0, tap}}, samples, weight, shape);
  if (const std::optional<Value> bias = node.optional_input(2)) {
    expect_shape(*bias, {shape[1]});
    y = y + unsqueeze(*bias, 1);
  }
  if (node.choice("activation", {"none", "silu", "swish"}) != "none") y = y * sigmoid(y);
  return {y, slice(samples, 2, start + shape[2], state_shape[2])};
}

}  // namespace

OperatorTable streaming_operators() {
  return {
      {"CausalConvWithState", in_float32(causal_convolution)},
      {"LinearAttention", linear_attention},
  };
}

}  // namespace veritune::onnx
