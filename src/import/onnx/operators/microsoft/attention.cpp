// ONNX Runtime's forms of attention. Each finds its heads and its bias, and leaves the rest to the
// standard Attention.
#include <limits>

#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"
#include "import/onnx/operators/common/products.h"
#include "support/arithmetic.h"

namespace veritune::onnx::microsoft {
namespace {

/// Each is [batch, head, token, size].
struct Heads {
  Value query;
  Value key;
  Value value;
};

/// From [batch, token, heads * size].
Value heads_in(Value x, int64_t count) {
  const Extents shape = expect_rank(x, 3, 3).shape();
  if (count < 1 || shape[2] % count != 0) {
    throw InputError("{} of shape {} cannot form {} heads", label_of(x), to_string(shape), count);
  }
  return move_axis(reshape(x, {shape[0], shape[1], count, shape[2] / count}), 2, 1);
}

Value attended(OnnxNode& node, const Heads& heads, const std::optional<Value>& bias,
               Attributes attributes = {}) {
  if (const float scale = node.real("scale", 0); scale != 0) attributes["scale"] = scale;
  const Value y =
      invoke(node, "Attention",
             {heads.query, heads.key, heads.value, bias ? Object(*bias) : Object()}, attributes);
  const Extents shape = y.shape();
  return reshape(move_axis(y, 1, 2), {shape[0], shape[2], shape[1] * shape[3]});
}

Value positions_along(Value like, Extent count, size_t axis) {
  return cast(iota(*like.builder, count, axis, 4), DType::int32);
}

/// A mask says for each key whether it counts, or for each sample where its keys end and begin.
Value is_padding(Value mask, Extent batch, Extent queries, Extent keys) {
  expect_dtype(mask, DType::int32);
  if (mask.rank() == 2) {
    return less(
        reshape(expect_broadcast(mask, {batch, keys}), {mask.shape()[0], 1, 1, mask.shape()[1]}),
        1);
  }
  if (mask.rank() == 3) return less(unsqueeze(expect_shape(mask, {batch, queries, keys}), 1), 1);
  if (mask.rank() != 1 || (mask.shape()[0] != batch && mask.shape()[0] != 2 * batch)) {
    throw UnsupportedError("a mask of shape {} is not supported for a batch of {}",
                           to_string(mask.shape()), batch);
  }
  const auto bound = [&](Extent first) {
    return reshape(slice(mask, 0, first, batch), {batch, 1, 1, 1});
  };
  const Value key = positions_along(mask, keys, 3);
  const Value is_late = !less(key, bound(0));
  return mask.shape()[0] == batch ? is_late : is_late | less(key, bound(batch));
}

/// Padding only lowers a score, but a later key is hidden whatever its score.
std::optional<Value> bias_of(OnnxNode& node, const Heads& heads, const std::optional<Value>& mask,
                             std::optional<Value> bias) {
  const Extent queries = heads.query.shape()[2];
  const Extent keys = heads.key.shape()[2];
  const Value zero = scalar(heads.query, 0);
  const float filter = node.real("mask_filter_value", -10000);
  if (mask) {
    const Value own = where(is_padding(*mask, heads.query.shape()[0], queries, keys), filter, zero);
    bias = bias ? *bias + own : own;
  }
  if (!node.flag("unidirectional")) return bias;
  const Value own = positions_along(zero, queries, 2) + (keys - queries);
  return where(less(own, positions_along(zero, keys, 3)), -std::numeric_limits<double>::infinity(),
               bias.value_or(zero));
}

/// From the queries, keys and values side by side. The past holds the last two, one after the
/// other.
Results packed_attention(OnnxNode& node, Value packed, const std::optional<Value>& mask,
                         const std::optional<Value>& past, const std::optional<Value>& bias) {
  if (node.flag("do_rotary") || node.flag("past_present_share_buffer")) {
    throw UnsupportedError("do_rotary and past_present_share_buffer are not supported");
  }
  node.ignore("rotary_embedding_dim");
  const int64_t width = expect_rank(packed, 3, 3).shape()[2];
  const Shape sizes = node.attribute<Shape>("qkv_hidden_sizes").value_or(Shape(3, width / 3));
  require_in_range("qkv_hidden_sizes", sizes, 1);
  if (sizes.size() != 3 || sizes[0] + sizes[1] + sizes[2] != width) {
    throw InputError("{} columns are not queries, keys and values of the sizes {}", width,
                     to_string(sizes));
  }
  const auto part = [&](int64_t first, int64_t size) {
    return heads_in(slice(packed, 2, first, size), node.required<int64_t>("num_heads"));
  };
  Heads heads{part(0, sizes[0]), part(sizes[0], sizes[1]), part(sizes[0] + sizes[1], sizes[2])};
  if (past) {
    if (expect_rank(*past, 5, 5).shape()[0] != 2) {
      throw InputError("past must start with an axis of 2");
    }
    heads.key = concat({pick(*past, 0, 0), heads.key}, 2);
    heads.value = concat({pick(*past, 0, 1), heads.value}, 2);
  }
  const Value y = attended(node, heads, bias_of(node, heads, mask, bias));
  if (!node.wants_output(1)) return y;
  return {y, concat({unsqueeze(heads.key, 0), unsqueeze(heads.value, 0)}, 0)};
}

Results projecting_attention(OnnxNode& node) {
  Value packed = matmul(node.input(0), expect_rank(node.input(1), 2, 2));
  if (const std::optional<Value> bias = node.optional_input(2)) {
    packed = packed + expect_shape(*bias, {packed.shape().back()});
  }
  node.refuse_input(6, "past_sequence_length");
  return packed_attention(node, packed, node.optional_input(3), node.optional_input(4),
                          node.optional_input(5));
}

Results quantized_attention(OnnxNode& node) {
  const Value packed = invoke(node, "com.microsoft.MatMulIntegerToFloat",
                              {node.input(0), node.input(1), node.input(3), node.input(4),
                               node.object(6), node.object(7), node.input(2)});
  return packed_attention(node, packed, node.optional_input(5), node.optional_input(8),
                          std::nullopt);
}

Results multi_head_attention(OnnxNode& node) {
  node.refuse_input(8, "past_sequence_length");
  node.refuse_input(9, "cache_indirection");
  if (node.input(0).rank() != 3 || !node.optional_input(2) || node.wants_output(3)) {
    throw UnsupportedError("packed inputs and the output qk are not supported");
  }
  const Extent width = node.input(0).shape()[2];
  const std::optional<Value> biases = node.optional_input(3);
  const auto part = [&](size_t position) {
    const Value x = node.input(position);
    if (expect_rank(x, 3, 4).rank() == 4) return x;
    const Extent last = node.input(2).rank() == 3 ? node.input(2).shape()[2] : width;
    const Value biased = biases ? x + slice(expect_shape(*biases, {2 * width + last}), 0,
                                            width * static_cast<int64_t>(position), x.shape()[2])
                                : x;
    return heads_in(biased, node.required<int64_t>("num_heads"));
  };
  Heads heads{part(0), part(1), part(2)};
  if (node.optional_input(6) || node.optional_input(7)) {
    heads.key = concat({node.input(6), heads.key}, 2);
    heads.value = concat({node.input(7), heads.value}, 2);
  } else if (node.flag("unidirectional") && heads.key.shape()[2] != heads.query.shape()[2]) {
    throw UnsupportedError("it is unidirectional, but its keys are not those of its queries");
  }
  return {
      attended(node, heads, bias_of(node, heads, node.optional_input(4), node.optional_input(5))),
      heads.key, heads.value};
}

/// Of [batch, head, token, size]. The tables are the inputs at `cosines` and after it.
Value rotated(OnnxNode& node, Value x, size_t cosines, Value positions, bool is_interleaved,
              int64_t size = 0) {
  if (expect_rank(positions, 2, 2).shape()[1] != x.shape()[2]) {
    throw InputError("position_ids has shape {}, but there are {} tokens",
                     to_string(positions.shape()), x.shape()[2]);
  }
  const Value table = expect_rank(node.input(cosines), 2, 2);
  return invoke(node, "RotaryEmbedding", {x, table, node.input(cosines + 1), positions},
                {{"interleaved", int64_t{is_interleaved}},
                 {"rotary_embedding_dim", size > 0 ? size : int64_t{2 * table.shape()[1]}}});
}

Value rotary_embedding_by_ids(OnnxNode& node) {
  if (node.flag("is_packed_batching") || node.real("scale", 1) != 1) {
    throw UnsupportedError("is_packed_batching and scale are not supported");
  }
  const Value given = expect_rank(node.input(0), 3, 4);
  const int64_t size = node.integer("rotary_embedding_dim", 0);
  int64_t count = node.integer("num_heads", 0);
  if (count == 0) {
    count =
        given.shape()[2] / std::max<int64_t>(2 * expect_rank(node.input(2), 2, 2).shape()[1], 1);
  }
  const Value x = given.rank() == 3 ? heads_in(given, count) : given;
  Value positions = as_int64(node.input(1));
  if (positions.rank() < 2) {
    positions = as_scalar(positions) + iota(node.builder(), x.shape()[2], 1, 2);
  }
  const Value y = rotated(node, x, 2, positions, node.flag("interleaved"), size);
  return given.rank() == 3 ? reshape(move_axis(y, 1, 2), given.shape()) : y;
}

Heads grouped_heads(OnnxNode& node) {
  const auto count = node.required<int64_t>("num_heads");
  const auto shared = node.required<int64_t>("kv_num_heads");
  require_in_range("the numbers of heads", {count, shared}, 1);
  if (node.optional_input(1) || node.optional_input(2)) {
    return {heads_in(node.input(0), count), heads_in(node.input(1), shared),
            heads_in(node.input(2), shared)};
  }
  const Value all = heads_in(node.input(0), count + 2 * shared);
  return {slice(all, 1, 0, count), slice(all, 1, count, shared),
          slice(all, 1, count + shared, shared)};
}

/// A cache of `length` slots: each sample's own past, then its fresh tokens, then zeros.
Value cached(const std::optional<Value>& past, Value fresh, Value earlier, Extent length) {
  const Value slot = positions_along(fresh, length, 2);
  const Value later = gather_along(fresh, 2, cast(slot - earlier, DType::int64));
  if (!past) return later;
  return where(less(slot, earlier), slice(expect_rank(*past, 4, 4), 2, 0, length), later);
}

/// Where each sample's fresh tokens go, as int32 that broadcasts to [batch, 1, 1, 1]. A prompt is
/// padded at its end, and a later piece follows each sample's own past.
Value first_fresh_slot(Value last, Extent room, Extent tokens, Extent total, bool appends) {
  // The equation comes first, since it holds for all lengths where the inequalities hold for few.
  if (total != room + tokens && (appends || total < tokens || total > room + tokens)) {
    throw InputError("total_sequence_length is {}, with {} tokens and a past of {}", total, tokens,
                     room);
  }
  const Value earlier = appends           ? Operand(room).beside(last)
                        : total == tokens ? scalar(last, 0)
                                          : last + 1 - tokens;
  require_all(less(-1, earlier) & less(-1, last) & less(last, total), last,
              "seqlens_k is {}, which does not fit total_sequence_length");
  if (appends) {
    require_all(equal(earlier, 0) | equal(last + 1, total), last,
                "seqlens_k is {}, but in a state every sample's past has to fill the cache");
  }
  return earlier;
}

Results group_query_attention(OnnxNode& node) {
  for (size_t position = 11; position < node.input_count(); ++position) {
    node.refuse_input(position, std::to_string(position));
  }
  if (node.integer("smooth_softmax", 0) == 1 || node.integer("qk_output", 0) != 0 ||
      !node.flag("causal", true)) {
    throw UnsupportedError("it must be causal, with a plain softmax and no output of its scores");
  }
  Heads heads = grouped_heads(node);
  const Extent batch = heads.query.shape()[0];
  const Extent tokens = heads.query.shape()[2];
  const std::optional<Value> past = node.optional_input(3);
  const Extent room = past ? expect_rank(*past, 4, 4).shape()[2] : Extent(0);
  expect_shape(heads.value, expect_shape(heads.key, {batch, heads.key.shape()[1], tokens,
                                                     heads.query.shape()[3]})
                                .shape());
  if (past || node.optional_input(4)) expect_shape(node.input(4), node.input(3).shape());
  const Extent total = node.integer_of(node.input(6));
  const bool appends = node.is_grown(3) && node.is_grown(4) && !room.is(0);
  const Value last = reshape(expect_dtype(node.input(5), DType::int32), {batch, 1, 1, 1});
  const Value earlier = first_fresh_slot(last, room, tokens, total, appends);
  const Value own = positions_along(last, tokens, 2) + earlier;
  const bool is_interleaved = node.flag("rotary_interleaved");
  const std::optional<Value> ids = node.optional_input(9);
  if (node.flag("do_rotary")) {
    const Value positions =
        ids ? as_int64(*ids) : cast(reshape(own, {own.shape()[0], tokens}), DType::int64);
    if (ids && total == tokens) {
      const Value first = slice(slice(expect_rank(positions, 2, 2), 0, 0, 1), 1, 0, 1);
      require_all(
          equal(positions, first + iota(node.builder(), tokens, 1, 2)), positions,
          "a prompt's position_ids has {} out of turn, but ONNX Runtime reads only the first");
    }
    heads.query = rotated(node, heads.query, 7, positions, is_interleaved);
    heads.key = rotated(node, heads.key, 7, positions, is_interleaved);
  }
  const auto with_past = [&](size_t position, Value fresh) {
    if (appends) {
      const Extents shape{batch, fresh.shape()[1], room, fresh.shape()[3]};
      return concat({expect_shape(node.input(position), shape), fresh}, 2);
    }
    return cached(room.is(0) ? std::nullopt : node.optional_input(position), fresh, earlier,
                  room > total ? room : total);
  };
  const Value keys = with_past(3, heads.key);
  const Value values = with_past(4, heads.value);
  const Value key = positions_along(last, total, 3);
  Value is_hidden = less(min(own, last), key);
  const int64_t window = node.integer("local_window_size", -1);
  if (window == 0) throw InputError("local_window_size is 0, which leaves no key");
  if (window > 0) {
    is_hidden = is_hidden | !less(own - key, std::min<double>(real(window), max_elements));
  }
  const Value bias = where(is_hidden, -std::numeric_limits<double>::infinity(),
                           node.optional_input(10).value_or(scalar(heads.query, 0)));
  return {attended(node, {heads.query, slice(keys, 2, 0, total), slice(values, 2, 0, total)}, bias,
                   node.handed_over({"softcap"})),
          keys, values};
}

}  // namespace

OperatorTable attention_operators() {
  constexpr std::string_view packed =
      "`do_rotary`, a shared buffer and masks of four dimensions are refused.";
  return {
      {"com.microsoft.Attention", {in_float32(projecting_attention), packed}},
      {"com.microsoft.GroupQueryAttention",
       {in_float32(group_query_attention),
        "Outside a state, each run copies the cache. Head sinks, a smooth softmax, a quantised or "
        "sliding cache, and norms of queries and keys are refused."}},
      {"com.microsoft.MultiHeadAttention",
       {in_float32(multi_head_attention),
        "Packed inputs, a shared buffer and the output `qk` are refused."}},
      {"com.microsoft.QAttention", {quantized_attention, packed}},
      {"com.microsoft.RotaryEmbedding",
       {in_float32(rotary_embedding_by_ids), "Packed batches and a `scale` are refused."}},
  };
}

}  // namespace veritune::onnx::microsoft
