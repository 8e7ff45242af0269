// Operators that draw random numbers. graph/random.h has the generator.
#include "graph/random.h"

#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"

namespace veritune::onnx {
namespace {

/// Dropout's seed is an integer, and the others' a float.
template <class Seed = float>
Value key_for(OnnxNode& node) {
  const std::optional<Seed> seed = node.attribute<Seed>("seed");
  return node.random_key(seed ? std::optional(Scalar::of(*seed).bits) : std::nullopt);
}

DType dtype_or(OnnxNode& node, DType otherwise) {
  const std::optional<int64_t> code = node.attribute<int64_t>("dtype");
  return code ? dtype_from_code(*code) : otherwise;
}

ValueType stated_type(OnnxNode& node) {
  const auto shape = node.required<Shape>("shape");
  require_in_range("the shape", shape, 0);
  return {dtype_or(node, DType::float32), shape};
}

ValueType type_like_input(OnnxNode& node) {
  const Value x = node.input(0);
  return {dtype_or(node, x.dtype()), x.shape()};
}

/// What numbers of that type are drawn as.
ValueType drawn_as(const ValueType& type) {
  if (!is_float(type.dtype)) {
    throw InputError("it draws floats, but its dtype is {}", name_of(type.dtype));
  }
  return {type.dtype == DType::float64 ? type.dtype : DType::float32, type.shape};
}

Value random_normal(OnnxNode& node, const ValueType& type) {
  const Value standard = normal(key_for(node), drawn_as(type));
  return cast(standard * node.real("scale", 1) + node.real("mean", 0), type.dtype);
}

Value random_uniform(OnnxNode& node, const ValueType& type) {
  const double low = node.real("low", 0);
  const double high = node.real("high", 1);
  const Value share = uniform(key_for(node), drawn_as(type));
  // The distance between the bounds could overflow.
  const Value half = share * (high / 2 - low / 2);
  const Value drawn = cast(half + low + half, type.dtype);
  const Value bound = scalar(drawn, high);
  // Rounding can reach the upper bound, where log(1 - x) would be infinite.
  return low < high ? where(less(drawn, bound), drawn, low) : drawn;
}

Value bernoulli(OnnxNode& node) {
  const Value chance = widened(expect_floats(node.input(0)));
  return cast(less(uniform(key_for(node), chance.type()), chance), type_like_input(node).dtype);
}

/// A sample is the number of classes whose cumulated weight is at most a share of the total.
Value multinomial(OnnxNode& node) {
  const Value logits = widened(expect_rank(expect_floats(node.input(0)), 2, 2));
  const int64_t samples = node.integer("sample_size", 1);
  require_in_range("sample_size", {samples}, 0);
  const DType dtype = dtype_or(node, DType::int32);
  if (dtype != DType::int32 && dtype != DType::int64) {
    throw InputError("its dtype is {}, but must be int32 or int64", name_of(dtype));
  }
  const int64_t classes = logits.shape()[1];
  if (classes == 0) throw InputError("{} has no classes", label_of(node.input(0)));
  const Value sums = prefix(ScalarOp::add, exp(logits - reduce(ScalarOp::max, logits, {1})), 1);
  const Value shares = uniform(key_for(node), {logits.dtype(), {logits.shape()[0], samples}});
  const Value totals = slice(sums, 1, classes - 1, 1);
  require_all(equal(totals, totals), iota(node.builder(), logits.shape()[0], 0, 2),
              "the largest of the log-probabilities in row {} is not finite");
  const Value targets = shares * totals;
  const Value is_passed = less_or_equal(unsqueeze(sums, 1), unsqueeze(targets, 2));
  const Value counts = reduce(ScalarOp::add, cast(is_passed, dtype), {2});
  return min(reshape(counts, shares.shape()), static_cast<double>(classes - 1));
}

Results dropout(OnnxNode& node) {
  node.ignore(node.opset() < 12 ? "ratio" : "seed");
  const Value x = node.input(0);
  const auto ratio = node.opset() < 12 ? std::nullopt : node.optional_input(1);
  const auto training = node.opset() < 12 ? std::nullopt : node.optional_input(2);
  const auto is_zero = [&](Value it) { return node.value_of(as_scalar(it)).at(0) == 0; };
  if (!training || is_zero(*training) ||
      (ratio && node.shape_values().constant_of(*ratio) && is_zero(*ratio))) {
    if (!node.wants_output(1)) return x;
    return {x,
            full(node.builder(), {node.opset() < 10 ? x.dtype() : DType::boolean, x.shape()}, 1)};
  }
  const Value wide = widened(expect_floats(x));
  const Value chance =
      ratio ? cast(as_scalar(expect_floats(*ratio)), wide.dtype()) : scalar(wide, 0.5);
  require_all(less_or_equal(0, chance) & less(chance, 1),
              full(node.builder(), {DType::int64, {}}, 0),
              "the ratio must be at least 0, and less than 1");
  const Value is_kept = less_or_equal(chance, uniform(key_for<int64_t>(node), wide.type()));
  return {cast(wide * cast(is_kept, wide.dtype()) * (1 / (1 - chance)), x.dtype()), is_kept};
}

template <Value (*Draw)(OnnxNode&, const ValueType&), ValueType (*TypeOf)(OnnxNode&)>
Value drawing(OnnxNode& node) {
  return Draw(node, TypeOf(node));
}

}  // namespace

OperatorTable random_operators() {
  constexpr std::string_view below_high = "No number equals `high`.";
  return {
      {"Bernoulli", bernoulli},
      {"Dropout", {dropout, "The model is specialised on `training_mode`."}},
      {"Multinomial",
       {multinomial,
        "Each sample is compared with each class, so rows times samples times classes is at most "
        "2^30. A row whose largest element is not finite is an error."}},
      {"RandomNormal", drawing<random_normal, stated_type>},
      {"RandomNormalLike", drawing<random_normal, type_like_input>},
      {"RandomUniform", {drawing<random_uniform, stated_type>, below_high}},
      {"RandomUniformLike", {drawing<random_uniform, type_like_input>, below_high}},
  };
}

}  // namespace veritune::onnx
