// Codes that are smaller than a byte: Pack, Unpack, and the block formats of GGUF files.
#include <bit>
#include <cmath>
#include <numeric>

#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"
#include "support/arithmetic.h"

namespace veritune::onnx {
namespace {

/// Each `size` digits in base `radix` make a number, the least significant first.
struct Digits {
  uint64_t radix;
  int64_t size;
};

Value place_values(Value like, const Digits& digits) {
  std::vector<uint64_t> powers{1};
  while (std::ssize(powers) < digits.size) powers.push_back(powers.back() * digits.radix);
  return cast(like.builder->constant(Tensor::of({digits.size}, powers)), like.dtype());
}

Value with_last_extents(Value x, size_t dropped, const Shape& extents) {
  Shape shape = x.shape();
  shape.resize(shape.size() - dropped);
  return reshape(x, concatenate(shape, extents));
}

/// The first `count` numbers that the digits along the last axis make, with zeros after them.
Value join_digits(Value x, const Digits& digits, int64_t count) {
  const Value padded = slice(x, x.rank() - 1, 0, count * digits.size);
  if (digits.size == 1) return padded;
  const Value groups = with_last_extents(padded, 1, {count, digits.size});
  const Value sums = reduce(ScalarOp::add, groups * place_values(x, digits), {x.rank()});
  return with_last_extents(sums, 2, {count});
}

Value split_digits(Value x, const Digits& digits) {
  if (digits.size == 1) return x;
  const Value numbers = unsqueeze(x, x.rank());
  const Value shifted = numbers / place_values(x, digits);
  const Value split = apply(ScalarOp::rem, shifted, scalar(x, static_cast<double>(digits.radix)));
  return with_last_extents(split, 2, {x.shape().back() * digits.size});
}

/// The same stream of bits, cut into `count` numbers of another width.
Value regroup_bits(Value x, int64_t from, int64_t to, int64_t count) {
  const int64_t piece = std::gcd(from, to);
  const uint64_t radix = uint64_t{1} << piece;
  return join_digits(split_digits(x, {radix, from / piece}), {radix, to / piece}, count);
}

struct BitLayout {
  Digits group;
  uint64_t largest;  ///< that a group can be
  int64_t width;     ///< of a group, in bits
  int64_t word;      ///< likewise

  DType arithmetic() const { return width > 32 ? DType::uint64 : DType::uint32; }
  int64_t groups_for(int64_t codes) const { return ceil_div(codes, group.size); }
  int64_t words_for(int64_t codes) const { return ceil_div(groups_for(codes) * width, word); }
};

BitLayout read_packing(OnnxNode& node, DType storage) {
  if (storage != DType::uint8 && storage != DType::uint32) {
    throw InputError("packed words are uint8 or uint32, not {}", name_of(storage));
  }
  const std::optional<int64_t> bits = node.attribute<int64_t>("bits");
  if (bits && (node.attribute<int64_t>("radix") || node.attribute<int64_t>("group_size"))) {
    throw InputError("it has both bits and radix or group_size");
  }
  if (bits && (*bits < 1 || *bits > 8)) throw InputError("bits is {}, but must be 1 to 8", *bits);
  const int64_t radix = bits ? int64_t{1} << *bits : node.required<int64_t>("radix");
  const int64_t size = bits ? 1 : node.required<int64_t>("group_size");
  bool fits = radix >= 2 && radix <= 256 && size >= 1;
  int64_t span = 1;
  for (int64_t i = 0; fits && i < size; ++i) fits = !__builtin_mul_overflow(span, radix, &span);
  if (!fits) throw InputError("cannot form groups of {} codes in radix {}", size, radix);
  const auto largest = static_cast<uint64_t>(span - 1);
  return {{static_cast<uint64_t>(radix), size},
          largest,
          static_cast<int64_t>(std::bit_width(largest)),
          storage == DType::uint8 ? 8 : 32};
}

void require_at_most(Value x, uint64_t largest, std::string_view what) {
  const Value limit = cast(x.builder->constant(Tensor::of<uint64_t>({}, {largest})), x.dtype());
  require_all(!less(limit, x), x, fmt::format("{} is {{}}, but must be at most {}", what, largest));
}

Value pack(OnnxNode& node) {
  const Value x = expect_dtype(node.input(0), DType::uint8);
  const DType storage = dtype_from_code(node.integer("output_type", 2));
  const BitLayout packing = read_packing(node, storage);
  const size_t axis = resolve_axis(node.integer("axis", -1), x.rank());
  const int64_t count = x.shape()[axis];
  require_at_most(x, packing.group.radix - 1, "a code");
  const Value codes = cast(move_axis(x, axis, x.rank() - 1), packing.arithmetic());
  const Value groups = join_digits(codes, packing.group, packing.groups_for(count));
  const Value words = regroup_bits(groups, packing.width, packing.word, packing.words_for(count));
  return move_axis(cast(words, storage), x.rank() - 1, axis);
}

Value unpack(OnnxNode& node) {
  const Value x = node.input(0);
  const BitLayout packing = read_packing(node, x.dtype());
  const size_t axis = resolve_axis(node.integer("axis", -1), x.rank());
  const size_t last = x.rank() - 1;
  const int64_t count = node.integer_of(node.input(1));
  require_in_range("count", {count}, 0);
  if (x.shape()[axis] != packing.words_for(count)) {
    throw InputError("{} codes take {} words, but there are {}", count, packing.words_for(count),
                     x.shape()[axis]);
  }
  const Value words = cast(move_axis(x, axis, last), packing.arithmetic());
  const Value groups = regroup_bits(words, packing.word, packing.width, packing.groups_for(count));
  if (!std::has_single_bit(packing.group.radix)) {
    require_at_most(groups, packing.largest, "a group");
  }
  const Value codes = slice(split_digits(groups, packing.group), last, 0, count);
  return move_axis(cast(codes, DType::uint8), last, axis);
}

// From here on, each row of a value belongs to one block, and `b` is the blocks' bytes as int32.

Value bytes(Value b, int64_t start, int64_t count) {
  return slice(b, 1, start, count);
}

Value signed_bytes(Value b, int64_t start, int64_t count) {
  return (bytes(b, start, count) ^ 128) - 128;
}

/// A little-endian float.
Value number(Value b, int64_t start, DType dtype = DType::float16) {
  const Value word =
      join_digits(bytes(b, start, 4), {256, static_cast<int64_t>(size_of(dtype))}, 1);
  return widened(bitcast(cast(word, integer_dtype(size_of(dtype), true)), dtype));
}

/// Fields of `bits` bits. Each `run` bytes give all their lowest fields, and then all the next.
Value fields(Value b, int64_t start, int64_t count, int64_t bits, int64_t run) {
  const Value runs = with_last_extents(bytes(b, start, count), 1, {count / run, 1, run});
  const Value shifts =
      cast(iota(*b.builder, 8 / bits, 0, 2) * static_cast<double>(bits), b.dtype());
  const Value codes = apply(ScalarOp::shift_right, runs, shifts) & ((1 << bits) - 1);
  return with_last_extents(codes, 3, {count * 8 / bits});
}

/// Each scale applies to an equal share of the codes, and so does each of the `lows`.
Value dequantized(Value scales, Value codes, const std::optional<Value>& lows = std::nullopt) {
  const int64_t count = codes.shape()[1];
  const int64_t shares = scales.shape()[1];
  const Value split = with_last_extents(cast(codes, DType::float32), 1, {shares, count / shares});
  const Value products = split * unsqueeze(scales, 2);
  return with_last_extents(lows ? products + unsqueeze(*lows, 2) : products, 2, {count});
}

Value looked_up(Value codes, const std::vector<float>& table) {
  const Value values = codes.builder->constant(Tensor::of({std::ssize(table)}, table));
  return take(values, 0, cast(codes, DType::int64));
}

Value nonlinear_4_bits(Value codes) {
  return looked_up(codes,
                   {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113});
}

/// Twice the float4 e2m1 values, so the scales that go with them are halved.
Value doubled_float4(Value codes) {
  return looked_up(codes, {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12});
}

/// Codes whose low four bits and whose higher ones are stored apart.
Value joined(Value low, Value high) {
  return low + high * 16;
}

Value five_bits(Value b, int64_t start) {
  const Value high = fields(b, start, 4, 1, 1);
  return joined(fields(b, start + 4, 16, 4, 16), high);
}

Value q2_k(Value b) {
  const Value factors = fields(b, 0, 16, 4, 16);
  const Value scales = dequantized(number(b, 80), bytes(factors, 0, 16));
  const Value lows = dequantized(-number(b, 82), bytes(factors, 16, 16));
  return dequantized(scales, fields(b, 16, 64, 2, 32), lows);
}

Value q3_k(Value b) {
  const Value factors = joined(fields(b, 96, 8, 4, 8), fields(b, 104, 4, 2, 4)) - 32;
  const Value codes = fields(b, 32, 64, 2, 32) + fields(b, 0, 32, 1, 32) * 4 - 4;
  return dequantized(dequantized(number(b, 108), factors), codes);
}

/// Q4_K and Q5_K have eight scales and eight minima of six bits each, in twelve bytes.
Value with_six_bit_scales(Value b, Value codes) {
  const Value low = fields(b, 12, 4, 4, 4);
  const auto factors = [&](int64_t start) {
    const Value first = bytes(b, 4 + start, 4);
    return concat({first & 63, joined(bytes(low, start, 4), first / 64)}, 1);
  };
  const Value scales = dequantized(number(b, 0), factors(0));
  return dequantized(scales, codes, dequantized(-number(b, 2), factors(4)));
}

Value q5_k(Value b) {
  return with_six_bit_scales(b, joined(fields(b, 48, 128, 4, 32), fields(b, 16, 32, 1, 32)));
}

Value q6_k(Value b) {
  const Value codes = joined(fields(b, 0, 128, 4, 64), fields(b, 128, 64, 2, 32)) - 32;
  return dequantized(dequantized(number(b, 208), signed_bytes(b, 192, 16)), codes);
}

Value iq4_xs(Value b) {
  const Value factors = joined(fields(b, 4, 4, 4, 1), fields(b, 2, 2, 2, 1)) - 32;
  const Value values = nonlinear_4_bits(fields(b, 8, 128, 4, 16));
  return dequantized(dequantized(number(b, 0), factors), values);
}

/// A byte is a fraction of 256, whose digits in base 3 are the codes.
Value tq1_0(Value b) {
  const auto digits = [&](int64_t start, int64_t count, int64_t each) {
    const Value powers = unsqueeze(place_values(b, {3, each}), 1);
    const Value fractions = (unsqueeze(bytes(b, start, count), 1) * powers) & 255;
    return with_last_extents(fractions * 3 / 256 - 1, 2, {each * count});
  };
  const Value codes = concat({digits(0, 32, 5), digits(32, 16, 5), digits(48, 4, 4)}, 1);
  return dequantized(number(b, 52), codes);
}

Value mxfp4(Value b) {
  std::vector<float> halves(256);
  for (int code = 0; code < 256; ++code) halves[code] = std::ldexp(0.5F, code - 127);
  const Value scales = looked_up(bytes(b, 0, 1), halves);
  return dequantized(scales, doubled_float4(fields(b, 1, 16, 4, 16)));
}

/// The scales are float8 e4m3 without a sign, and with 0 for its NaN.
Value nvfp4(Value b) {
  std::vector<float> halves(256);
  for (int code = 0; code < 256; ++code) {
    const int exponent = code / 8 % 16;
    const int significand = code % 8 + (exponent > 0 ? 8 : 0);
    halves[code] =
        code == 127 ? 0 : std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - 11);
  }
  const Value scales = looked_up(bytes(b, 0, 4), halves);
  return dequantized(scales, doubled_float4(fields(b, 4, 32, 4, 8)));
}

/// The commonest kind of block starts with its only scale, and the next with a minimum too.
Value simple(Value b, Value codes) {
  return dequantized(number(b, 0), codes);
}

Value with_minimum(Value b, Value codes) {
  const Value scale = number(b, 0);
  return dequantized(scale, codes, number(b, 2));
}

struct Format {
  int64_t elements;
  int64_t bytes;
  Value (*decode)(Value b);
};

const Format& format_named(const std::string& name) {
  static const std::map<std::string, Format> formats{
      {"gguf:q1_0", {128, 18, [](Value b) { return simple(b, fields(b, 2, 16, 1, 1) * 2 - 1); }}},
      {"gguf:q2_0", {64, 18, [](Value b) { return simple(b, fields(b, 2, 16, 2, 1) - 1); }}},
      {"gguf:q4_0", {32, 18, [](Value b) { return simple(b, fields(b, 2, 16, 4, 16) - 8); }}},
      {"gguf:q4_1", {32, 20, [](Value b) { return with_minimum(b, fields(b, 4, 16, 4, 16)); }}},
      {"gguf:q5_0", {32, 22, [](Value b) { return simple(b, five_bits(b, 2) - 16); }}},
      {"gguf:q5_1", {32, 24, [](Value b) { return with_minimum(b, five_bits(b, 4)); }}},
      {"gguf:q8_0", {32, 34, [](Value b) { return simple(b, signed_bytes(b, 2, 32)); }}},
      {"gguf:q8_1", {32, 36, [](Value b) { return simple(b, signed_bytes(b, 4, 32)); }}},
      {"gguf:q2_k", {256, 84, q2_k}},
      {"gguf:q3_k", {256, 110, q3_k}},
      {"gguf:q4_k",
       {256, 144, [](Value b) { return with_six_bit_scales(b, fields(b, 16, 128, 4, 32)); }}},
      {"gguf:q5_k", {256, 176, q5_k}},
      {"gguf:q6_k", {256, 210, q6_k}},
      {"gguf:q8_k",
       {256, 292,
        [](Value b) {
          return dequantized(number(b, 0, DType::float32), signed_bytes(b, 4, 256));
        }}},
      {"gguf:iq4_nl",
       {32, 18, [](Value b) { return simple(b, nonlinear_4_bits(fields(b, 2, 16, 4, 16))); }}},
      {"gguf:iq4_xs", {256, 136, iq4_xs}},
      {"gguf:tq1_0", {256, 54, tq1_0}},
      {"gguf:tq2_0",
       {256, 66, [](Value b) { return dequantized(number(b, 64), fields(b, 0, 64, 2, 32) - 1); }}},
      {"gguf:mxfp4", {32, 17, mxfp4}},
      {"gguf:nvfp4", {64, 36, nvfp4}},
  };
  const auto found = formats.find(name);
  if (found == formats.end()) throw UnsupportedError("the format {} is not supported", quote(name));
  return found->second;
}

Value dequantize_packed(OnnxNode& node) {
  const Value x = node.input(0);
  const Format& format = format_named(node.required<std::string>("format"));
  const auto shape = node.required<Shape>("shape");
  const DType dtype = dtype_from_code(node.integer("output_dtype", 1));
  if (!is_float(dtype)) throw InputError("the output cannot be {}", name_of(dtype));
  validate_shape(shape);
  if (shape.empty() || shape.back() % format.elements != 0) {
    throw InputError("the rows of {} are not whole blocks of {}", to_string(shape),
                     format.elements);
  }
  const int64_t blocks = element_count(shape) / format.elements;
  expect_shape(expect_dtype(x, DType::uint8), {blocks * format.bytes});
  return reshape(cast(format.decode(cast(reshape(x, {blocks, format.bytes}), DType::int32)), dtype),
                 shape);
}

}  // namespace

OperatorTable bit_packing_operators() {
  return {
      {"DequantizePacked",
       {dequantize_packed, "The formats with large codebooks (IQ1, IQ2 and IQ3) are refused."}},
      {"Pack", {pack, "A code that is out of range is an error."}},
      {"Unpack", {unpack, "A group that is out of range is an error."}},
  };
}

}  // namespace veritune::onnx
