#include <array>
#include <cmath>
#include <limits>

#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/products.h"
#include "import/onnx/operators/common/statistics.h"

namespace veritune::onnx {
namespace {

constexpr double masked = -std::numeric_limits<double>::infinity();

/// [batch, token, heads * size] as [batch, token, head, size].
Value split_heads(Value x, int64_t heads) {
  const Extents shape = x.shape();
  if (heads < 1 || shape[2] % heads != 0) {
    throw InputError("{} of shape {} cannot form {} heads", label_of(x), to_string(shape), heads);
  }
  return reshape(x, {shape[0], shape[1], heads, shape[2] / heads});
}

void require_tokens(Value x) {
  if (!is_float(x.dtype()) || (x.rank() != 3 && x.rank() != 4)) {
    throw InputError("{} is {}, but must be floats in 3 or 4 dimensions", label_of(x),
                     to_string(x.type()));
  }
}

/// An input as [batch, head, token, size].
Value by_head(OnnxNode& node, size_t position, const std::string& count) {
  const Value x = node.input(position);
  require_tokens(x);
  if (x.rank() == 3) return move_axis(split_heads(x, node.required<int64_t>(count)), 2, 1);
  if (const int64_t stated = node.integer(count, 0); stated != 0 && stated != x.shape()[1]) {
    throw InputError("{} is {}, but {} has shape {}", count, stated, label_of(x),
                     to_string(x.shape()));
  }
  return x;
}

void require_compatible(const Extents& query, const Extents& key, const Extents& value) {
  if (key[0] != query[0] || key[1] == 0 || query[1] % key[1] != 0 || key[3] != query[3] ||
      !agree(value, {key[0], key[1], key[2], value[3]})) {
    throw InputError("queries {}, keys {} and values {} do not fit, as [batch, head, token, size]",
                     to_string(query), to_string(key), to_string(value));
  }
}

/// Neighbouring heads of `a` share a head of `b`, and so are just more rows for it.
Value multiply_heads(Value a, Value b, bool b_transposed) {
  const Extents shape = a.shape();
  const int64_t heads = b.shape()[1];
  const Value rows = reshape(a, {shape[0], heads, shape[1] / heads * shape[2], shape[3]});
  const Value product = matmul(rows, cast(b, a.dtype()), false, b_transposed);
  return reshape(product, {shape[0], shape[1], shape[2], product.shape()[3]});
}

std::optional<Value> given_bias(OnnxNode& node, Value scores) {
  const std::optional<Value> mask = node.optional_input(3);
  if (!mask) return std::nullopt;
  Value bias = mask->dtype() == DType::boolean ? where(*mask, scalar(scores, 0), masked)
                                               : cast(*mask, scores.dtype());
  const Extents shape = scores.shape();
  if (node.opset() >= 24 && bias.rank() > 0 && bias.shape().back() < shape[3]) {
    bias = slice(bias, bias.rank() - 1, 0, shape[3], 1, masked);
  }
  if (broadcast_shapes(shape, bias.shape()) != shape) {
    throw InputError("a mask of shape {} does not broadcast to {}", to_string(mask->shape()),
                     to_string(shape));
  }
  return reshape(bias, with_rank(bias.shape(), 4));
}

/// How many keys of each sample are not padding, as int32 [batch, 1, 1, 1].
std::optional<Value> key_counts(OnnxNode& node, const Extents& scores) {
  const std::optional<Value> counts = node.opset() >= 24 ? node.optional_input(6) : std::nullopt;
  if (!counts) return std::nullopt;
  if (node.optional_input(4)) throw InputError("it has both past_key and nonpad_kv_seqlen");
  if (counts->type() != ValueType{DType::int64, {scores[0]}}) {
    throw InputError("nonpad_kv_seqlen is {}, but must be int64[{}]", to_string(counts->type()),
                     scores[0]);
  }
  const Value is_count = less(-1, *counts);
  require_all(is_count & less(*counts, static_cast<double>(scores[3] + 1)), *counts,
              fmt::format("nonpad_kv_seqlen is {{}}, but there are {} keys", scores[3]));
  return reshape(cast(*counts, DType::int32), {scores[0], 1, 1, 1});
}

std::optional<double> window_size(OnnxNode& node, const std::string& name) {
  const int64_t size = node.opset() >= 25 ? node.integer(name, -1) : -1;
  if (size < -1) throw InputError("{} is {}, but must be at least -1", name, size);
  return size < 0 ? std::nullopt : std::optional(static_cast<double>(size));
}

/// The keys that each query cannot see: those in the future, outside its window, or in padding.
std::optional<Value> hidden_keys(OnnxNode& node, const Extents& scores, Extent past) {
  const std::optional<Value> counts = key_counts(node, scores);
  const std::optional<double> left = window_size(node, "left_window_size");
  std::optional<double> right = window_size(node, "right_window_size");
  if (node.flag("is_causal")) right = 0;
  if (!counts && !left && !right) return std::nullopt;

  const Value query = cast(iota(node.builder(), scores[2], 2, 4), DType::int32);
  const Value key = cast(iota(node.builder(), scores[3], 3, 4), DType::int32);
  const Value offset = counts ? *counts - scores[2] : Operand(past).beside(key);
  const Value ahead = key - (query + offset);
  std::optional<Value> hidden;
  const auto hide = [&](Value more) { hidden = hidden ? *hidden | more : more; };
  if (counts) hide(!less(key, *counts));
  if (left) hide(less(ahead, -*left));
  if (right) hide(less(*right, ahead));
  return hidden;
}

std::optional<Value> attention_bias(OnnxNode& node, Value scores, Extent past) {
  const std::optional<Value> given = given_bias(node, scores);
  const std::optional<Value> hidden = hidden_keys(node, scores.shape(), past);
  if (!hidden) return given;
  return where(*hidden, masked, given ? *given : scalar(scores, 0));
}

Value attention_weights(OnnxNode& node, Value scores, const std::optional<Value>& bias) {
  DType precision = scores.dtype();
  if (const std::optional<int64_t> code = node.attribute<int64_t>("softmax_precision")) {
    const DType asked = dtype_from_code(*code);
    if (!is_float(asked)) throw InputError("softmax_precision is {}", name_of(asked));
    if (size_of(asked) < size_of(precision)) precision = asked;
  }
  const Value rounded = cast(softmax(widened(cast(scores, precision)), {3}), precision);
  const Value weights = cast(rounded, scores.dtype());
  if (!bias) return weights;
  const Value is_blind = equal(reduce(ScalarOp::max, *bias, {3}), masked);
  const std::optional<Tensor> known = node.shape_values().constant_of(
      reduce(ScalarOp::max, cast(is_blind, DType::uint8), {0, 1, 2}));
  return known && known->at(0) == 0 ? weights : where(is_blind, 0, weights);
}

Results attention(OnnxNode& node) {
  const Value query = by_head(node, 0, "q_num_heads");
  Value key = by_head(node, 1, "kv_num_heads");
  Value value = by_head(node, 2, "kv_num_heads");
  const Extent new_keys = key.shape()[2];
  if (node.optional_input(4) || node.optional_input(5)) {
    key = concat({by_head(node, 4, "kv_num_heads"), key}, 2);
    value = concat({by_head(node, 5, "kv_num_heads"), value}, 2);
  }
  require_compatible(query.shape(), key.shape(), value.shape());

  const std::optional<float> given = node.attribute<float>("scale");
  const double scale = given ? *given : 1 / std::sqrt(std::max<int64_t>(query.shape()[3], 1));
  // The scale goes where it makes no term larger than in the scores, so that none overflows early.
  const Value scores = std::abs(scale) < 1 ? multiply_heads(widened(query) * scale, key, true)
                                           : multiply_heads(widened(query), key, true) * scale;
  const float cap = node.real("softcap", 0);
  const Value capped = cap == 0 ? scores : tanh(scores / cap) * cap;
  const std::optional<Value> bias = attention_bias(node, scores, key.shape()[2] - new_keys);
  const Value biased = bias ? capped + *bias : capped;
  const Value weights = attention_weights(node, biased, bias);
  Value y = cast(multiply_heads(weights, value, false), query.dtype());
  if (const Extents shape = y.shape(); node.input(0).rank() == 3) {
    y = reshape(move_axis(y, 1, 2), {shape[0], shape[2], shape[1] * shape[3]});
  }

  const int64_t step = node.integer("qk_matmul_output_mode", 0);
  if (step < 0 || step > 3) throw InputError("qk_matmul_output_mode {} is not 0 to 3", step);
  return {y, key, value, cast(std::array{scores, capped, biased, weights}[step], query.dtype())};
}

/// The cosines or the sines of each token, as [batch, token, pair].
Value rotation_table(OnnxNode& node, size_t position, const Extents& wanted) {
  const Value cache = node.input(position);
  Value table = cache;
  if (const std::optional<Value> ids = node.optional_input(3); ids && cache.rank() == 2) {
    table = take(cache, 0, checked_indices(*ids, cache.shape()[0], false));
  } else if (ids) {
    throw InputError("{} must be a matrix when there are position_ids", label_of(cache));
  }
  const Extents shape = table.shape();
  if (shape.size() != 3 || shape[2] != wanted[2] || broadcast_shapes(shape, wanted) != wanted) {
    throw InputError("{} gives angles of shape {}, but {} are needed", label_of(cache),
                     to_string(shape), to_string(wanted));
  }
  return table;
}

Value rotary_embedding(OnnxNode& node) {
  const Value given = node.input(0);
  require_tokens(given);
  node.ignore("num_heads");
  const size_t head_axis = given.rank() == 3 ? 2 : 1;
  const Value x =
      given.rank() == 3 ? split_heads(given, node.required<int64_t>("num_heads")) : given;
  const Extents shape = x.shape();
  int64_t rotated = node.integer("rotary_embedding_dim", 0);
  if (rotated == 0) rotated = shape[3];
  if (rotated < 0 || rotated > shape[3] || rotated % 2 != 0) {
    throw InputError("cannot rotate {} of a head's {} elements in pairs", rotated, shape[3]);
  }

  // The two members of a pair lie along an axis of their own.
  const size_t member = node.flag("interleaved") ? 4 : 3;
  Extents paired{shape[0], shape[1], shape[2], rotated / 2, rotated / 2};
  paired[member] = 2;
  const auto table = [&](size_t position) {
    const Value angles =
        rotation_table(node, position, {shape[0], shape[3 - head_axis], rotated / 2});
    return unsqueeze(unsqueeze(angles, head_axis), member);
  };
  const Value signs = cast(iota(node.builder(), 2, member, 5) * 2 - 1, x.dtype());
  const Value cosines = table(1);
  const Value sines = table(2) * signs;
  const Value pairs = reshape(slice(x, 3, 0, rotated), paired);
  const Value crossed = slice(pairs, member, 1, 2, -1) * sines;
  Value y = reshape(pairs * cosines + crossed, {shape[0], shape[1], shape[2], rotated});
  if (rotated < shape[3]) y = concat({y, slice(x, 3, rotated, shape[3] - rotated)}, 3);
  return reshape(y, given.shape());
}

}  // namespace

OperatorTable attention_operators() {
  return {
      {"Attention",
       {attention,
        "`softmax_precision` only ever narrows: float32 is not widened to float64. From opset 24, "
        "a mask whose last extent is 1 is padded like any other short mask, not broadcast. Masking "
        "is an addition, so a NaN in a hidden key or value spreads."}},
      {"RotaryEmbedding", in_float32(rotary_embedding)},
  };
}

}  // namespace veritune::onnx
