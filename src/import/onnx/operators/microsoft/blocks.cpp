// Weights of 2, 4 or 8 bits, packed into bytes, with a scale for each block of them.

#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"
#include "import/onnx/operators/common/products.h"
#include "support/arithmetic.h"

namespace veritune::onnx::microsoft {
namespace {

struct Blocks {
  int64_t bits;
  int64_t size;

  int64_t per_byte() const { return 8 / bits; }
};

Blocks blocks_of(OnnxNode& node, int64_t usual_size) {
  const Blocks blocks{node.integer("bits", 4), node.integer("block_size", usual_size)};
  if (blocks.bits != 2 && blocks.bits != 4 && blocks.bits != 8) {
    throw UnsupportedError("bits is {}, but must be 2, 4 or 8", blocks.bits);
  }
  require_in_range("block_size", {blocks.size}, blocks.per_byte());
  if (constexpr int64_t largest = 4096; blocks.size > largest) {
    throw UnsupportedError("block_size is {}; the limit is {}", blocks.size, largest);
  }
  return blocks;
}

Extents with_last(Extents shape, const Extents& last) {
  shape.pop_back();
  return concatenate(shape, last);
}

/// The first `count` codes along the last axis, as float32. A byte's low bits come first.
Value unpacked(Value bytes, const Blocks& blocks, Extent count) {
  const size_t last = expect_dtype(bytes, DType::uint8).rank() - 1;
  std::vector<uint8_t> units;
  for (int64_t shift = 0; shift < 8; shift += blocks.bits) units.push_back(1U << shift);
  const Value shifted = unsqueeze(bytes, last + 1) /
                        bytes.builder->constant(Tensor::of<uint8_t>({blocks.per_byte()}, units));
  const Value codes = reshape(shifted & ((1U << blocks.bits) - 1),
                              with_last(bytes.shape(), {bytes.shape()[last] * blocks.per_byte()}));
  return cast(slice(codes, last, 0, count), DType::float32);
}

/// One for each block of `lines`.
Value unpacked_zeros(Value bytes, const Blocks& blocks, const Extents& lines) {
  const Extents packed = with_last(lines, {ceil_div(lines.back(), blocks.per_byte())});
  return unpacked(expect_shape(bytes, packed), blocks, lines.back());
}

/// Lines of `length` weights along the last axis.
Value dequantized_lines(Value bytes, Value scales, std::optional<Value> zeros, const Blocks& blocks,
                        int64_t length) {
  const int64_t count = ceil_div(length, blocks.size);
  const Extents lines = with_last(bytes.shape(), {count});
  expect_shape(scales, lines);
  if (zeros && zeros->dtype() == DType::uint8) zeros = unpacked_zeros(*zeros, blocks, lines);
  const size_t last = lines.size() - 1;
  const Value codes =
      reshape(unpacked(bytes, blocks, count * blocks.size), concatenate(lines, {blocks.size}));
  const Value steps = zeros ? codes - unsqueeze(widened(expect_shape(*zeros, lines)), last + 1)
                            : codes - (1U << (blocks.bits - 1));
  const Value weights = steps * unsqueeze(widened(expect_floats(scales)), last + 1);
  return slice(reshape(weights, with_last(lines, {count * blocks.size})), last, 0, length);
}

/// Each block of a row as int8, in steps of a 127th of its largest magnitude.
struct NarrowRows {
  Value codes;  ///< [..., block, term]
  Value steps;  ///< [..., block, 1]
};

NarrowRows narrowed_rows(Value x, int64_t count, int64_t size) {
  const size_t last = x.rank() - 1;
  const Value lines = reshape(slice(x, last, 0, count * size), with_last(x.shape(), {count, size}));
  const Value largest = reduce(ScalarOp::max, abs(lines), {last + 1});
  const Value steps = max(largest / 127, std::numeric_limits<float>::min());
  return {cast(apply(ScalarOp::round, lines / steps), DType::int8), steps};
}

/// Multiplies each block in integers, and adds up the blocks in float32. The weights' `scales` and
/// `zeros` are [column, block].
Value narrowed_product(Value x, Value bytes, Value scales, const std::optional<Value>& zeros,
                       const Blocks& blocks) {
  const Extent columns = scales.shape()[0];
  const Extent count = scales.shape()[1];
  const auto [codes, steps] = narrowed_rows(x, count, blocks.size);
  const size_t rank = x.rank();
  const Affine block = Affine::variable(rank - 1);
  const Affine column = Affine::variable(rank);
  const Affine nibble = Affine::variable(rank + 1);
  const Affine byte = Affine::variable(rank + 2);
  Access pairs = identity_access(rank);
  pairs.insert(pairs.end(), {byte, nibble});
  const Value dots = x.builder->add(Contraction{{2, blocks.size / 2}, pairs, {column, block, byte}},
                                    {reshape(codes, with_last(codes.shape(), {blocks.size / 2, 2})),
                                     reshape(bytes, {columns, count, blocks.size / 2})},
                                    {DType::int32, with_last(codes.shape(), {columns})});
  const Value sums = reduce(ScalarOp::add, cast(codes, DType::int32), {rank});
  const Value offsets = zeros ? sums * transpose(cast(*zeros, DType::int32), {1, 0}) : sums * 8;
  const Value terms = cast(dots - offsets, DType::float32) * steps;
  Access each_block = identity_access(rank + 1);
  std::swap(each_block[rank - 1], each_block[rank]);
  return contract({{count}, each_block, {Affine::variable(rank - 1), Affine::variable(rank)}},
                  terms, widened(expect_floats(scales)), with_last(x.shape(), {columns}));
}

/// Whether the model permits 8-bit activations, and there is a kernel for them.
bool narrows_rows(OnnxNode& node, const Blocks& blocks, int64_t terms, int64_t columns) {
  // The reference holds the products of all blocks at once.
  constexpr double most_products = 0x1p28;
  const Value x = node.input(0);
  const std::optional<Value> zeros = node.optional_input(3);
  return node.integer("accuracy_level", 0) == 4 && blocks.bits == 4 && blocks.size % 8 == 0 &&
         x.dtype() == DType::float32 && x.rank() > 0 && x.rank() + 2 <= max_rank &&
         x.shape().back() == terms && (!zeros || zeros->dtype() == DType::uint8) &&
         real(element_count(x.shape()).typical()) / real(blocks.size) * real(columns) <=
             most_products;
}

Value mat_mul_n_bits(OnnxNode& node) {
  const auto terms = node.required<int64_t>("K");
  const auto columns = node.required<int64_t>("N");
  require_in_range("K and N", {terms, columns}, 1);
  const Blocks blocks = blocks_of(node, 0);
  if (node.integer("weight_prepacked", 0) != 0) {
    throw UnsupportedError("its weights are packed for a particular device");
  }
  node.refuse_input(4, "g_idx");
  const auto by_column = [&](Value x) {
    return reshape(x, {columns, element_count(x.shape()) / columns});
  };
  const Value bytes = expect_shape(by_column(node.input(1)),
                                   {columns, round_up(terms, blocks.size) / blocks.per_byte()});
  std::optional<Value> zeros = node.optional_input(3);
  if (zeros) zeros = by_column(*zeros);
  const Value scales = by_column(node.input(2));
  const int64_t count = ceil_div(terms, blocks.size);
  const Value y =
      narrows_rows(node, blocks, terms, columns)
          ? narrowed_product(
                node.input(0), bytes, expect_shape(scales, {columns, count}),
                zeros ? std::optional(unpacked_zeros(*zeros, blocks, scales.shape())) : zeros,
                blocks)
          : matmul(node.input(0),
                   transpose(dequantized_lines(bytes, scales, zeros, blocks, terms), {1, 0}));
  const std::optional<Value> bias = node.optional_input(5);
  return bias ? y + expect_shape(*bias, {columns}) : y;
}

/// Of 4-bit or 2-bit integers, along any axes.
Value gather_codes(OnnxNode& node) {
  const Coded table = node.coded_input(0);
  if (table.coding->kind != Coding::Kind::integer) {
    throw InputError("its data must be integers, not {}", type_name(table));
  }
  const size_t rank = expect_rank(table.value, 1).rank();
  const size_t gathered = resolve_axis(node.integer("gather_axis", 0), rank);
  const auto blocked = static_cast<int64_t>(resolve_axis(node.integer("quantize_axis", 1), rank));
  const auto dequantize = [&](const Object& codes, const Object& scales, const Object& zeros) {
    return invoke(node, "DequantizeLinear", {codes, scales, zeros},
                  {{"axis", blocked}, {"block_size", blocks_of(node, 128).size}});
  };
  const Value given = as_int64(node.input(1));
  const Value indices = where(less(given, 0), given + table.value.shape()[gathered], given);
  if (std::cmp_equal(gathered, blocked)) {
    return take(dequantize(table, node.object(2), node.object(3)), gathered, indices);
  }
  const auto lines = [&](size_t position) {
    const std::optional<Coded> x = node.optional_coded_input(position);
    if (!x) return Object();
    if (x->value.rank() != rank || x->value.shape()[gathered] != table.value.shape()[gathered]) {
      throw InputError("{} does not go with the data", label_of(x->value));
    }
    const Value flat = reshape(indices, {element_count(indices.shape())});
    return object_of({take(x->value, gathered, flat), x->coding});
  };
  const Extents all = table.value.shape();
  const auto axis = all.begin() + static_cast<ptrdiff_t>(gathered);
  return reshape(
      dequantize(lines(0), lines(2), lines(3)),
      concatenate(concatenate({all.begin(), axis}, indices.shape()), {axis + 1, all.end()}));
}

Value gather_block_quantized(OnnxNode& node) {
  if (node.coded_input(0).coding != nullptr) return gather_codes(node);
  const Value table = expect_rank(node.input(0), 2);
  const Blocks blocks = blocks_of(node, 128);
  if (resolve_axis(node.integer("gather_axis", 0), table.rank()) != 0 ||
      resolve_axis(node.integer("quantize_axis", 1), table.rank()) + 1 != table.rank()) {
    throw UnsupportedError("bytes are gathered along the first axis, and quantised along the last");
  }
  // A row that is out of range reads zeros, and so has the scale 0.
  const Value given = as_int64(node.input(1));
  const Value indices = where(less(given, 0), given + table.shape()[0], given);
  const auto rows = [&](Value x) {
    if (x.rank() != table.rank() || x.shape()[0] != table.shape()[0]) {
      throw InputError("{} of shape {} does not go with data of shape {}", label_of(x),
                       to_string(x.shape()), to_string(table.shape()));
    }
    return take(x, 0, indices);
  };
  std::optional<Value> zeros = node.optional_input(3);
  if (zeros) zeros = rows(*zeros);
  const Value bytes = rows(table);
  return cast(dequantized_lines(bytes, rows(node.input(2)), zeros, blocks,
                                table.shape().back() * blocks.per_byte()),
              node.input(2).dtype());
}

}  // namespace

OperatorTable block_operators() {
  return {
      {"com.microsoft.GatherBlockQuantized",
       {gather_block_quantized,
        "Data that is packed into uint8 is gathered along its first axis, and quantised along its "
        "last."}},
      {"com.microsoft.MatMulNBits",
       {in_float32(mat_mul_n_bits),
        "With 4 bits and an `accuracy_level` of 4, the weights stay packed and the activations are "
        "[rounded to 8 bits](semantics.md#blocks-of-4-bits). Other weights are widened to float32 "
        "when the model is compiled. `g_idx` and prepacked weights are refused."}},
  };
}

}  // namespace veritune::onnx::microsoft
