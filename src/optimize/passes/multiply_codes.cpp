// Over n terms, sum (a - za)(b - zb) = sum ab - za sum b - zb (sum a - n za). That also holds where
// integers wrap.
#include <algorithm>
#include <array>
#include <map>

#include "graph/indexing.h"
#include "optimize/passes/codes.h"
#include "optimize/passes/passes.h"
#include "optimize/passes/reshaping.h"
#include "optimize/passes/rewrite.h"
#include "reference/elementwise.h"
#include "reference/indexing.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

/// No sum of this many products of centred bytes overflows int32.
constexpr int64_t most_exact_terms = (int64_t{1} << 31) / (int64_t{255} * 255);

struct Factor {
  Codes codes;
  Access access;
};

/// A factor's zero point or scale, shaped to broadcast over the product. Nothing if it differs
/// between the terms of a sum.
std::optional<Value> over_result(Value parameter, const Access& access, const Extents& result) {
  if (parameter.rank() == 0) return parameter;
  Extents shape(result.size(), 1);
  Access own(access.size());
  const Access axes = identity_access(result.size());
  for (size_t dimension = 0; dimension < access.size(); ++dimension) {
    const Extent extent = parameter.shape()[dimension];
    if (extent.is(1)) continue;
    const size_t axis = std::ranges::find(axes, access[dimension]) - axes.begin();
    if (axis == axes.size() || !result[axis].is(extent)) return std::nullopt;
    shape[axis] = extent;
    own[dimension] = access[dimension];
  }
  return view(parameter, shape, own);
}

/// Only zero points that are alike in all of a padded factor can fill its padding.
bool can_multiply(const Factor& factor, const Node& product) {
  const auto& [bytes, zero, scale] = factor.codes;
  const auto fits = [&](const std::optional<Value>& parameter) {
    return !parameter || over_result(*parameter, factor.access, product.shape());
  };
  const Extents axes = concatenate(product.shape(), reduced_extents(product));
  return fits(zero) && fits(scale) &&
         (!zero || zero->rank() == 0 ||
          stays_inside(factor.access, bytes.shape(), ranges_of(axes)));
}

/// The sums of its own terms, which broadcast over the product.
Value sums_of(const Factor& factor, const Contraction& product, Extents shape) {
  shape = shape_used_by(factor.access, shape);
  const Value bytes = factor.codes.bytes;
  const Reduce sum{ScalarOp::add, product.extents, factor.access};
  const auto* constant = bytes.node().as<Constant>();
  if (constant == nullptr || shape.is_open() || product.extents.is_open()) {
    return reduce(sum, cast(bytes, DType::int32), shape);
  }
  // Folding would keep every widened weight until its end.
  return bytes.builder->constant(
      reference::reduce(sum, reference::cast(constant->value, DType::int32), shape));
}

/// Dequantises only what a Gather picks from a constant table.
std::optional<Value> gathered(const Gather& gather, const Values& operands) {
  const std::optional<Codes> codes = codes_of(operands[0]);
  if (!codes || !codes->scale || !codes->bytes.node().is<Constant>()) return std::nullopt;
  const auto pick = [&](Value table) { return gather_along(table, gather.axis, operands[1]); };
  const auto follow = [&](Value it) {
    return it.rank() == 0 || it.shape()[gather.axis].is(1) ? it : pick(it);
  };
  const auto scaled = [&, scale = follow(*codes->scale)](Value steps) {
    return cast(steps, DType::float32) * scale;
  };
  if (!codes->zero) return scaled(cast(pick(codes->bytes), DType::int32));
  // An index out of range reads the byte 0, which has to stand for zero.
  const Value zero = cast(*codes->zero, codes->bytes.dtype());
  const Value own = follow(zero);
  return scaled(cast(pick(codes->bytes ^ zero) ^ own, DType::int32) - cast(own, DType::int32));
}

class Multiplier {
 public:
  explicit Multiplier(const Graph& graph) : graph_(graph), rewriter_(graph) {}

  Graph run() {
    return rewriter_.run([&](ValueId old) {
      const Node& node = graph_[old];
      std::optional<Value> result;
      if (node.is<Contraction>()) result = multiplied(node, rewriter_.operands(old));
      if (node.is<Gather>()) result = gathered(*node.as<Gather>(), rewriter_.operands(old));
      return result ? *result : rewriter_.copy(old);
    });
  }

 private:
  std::optional<Value> multiplied(const Node& node, const Values& operands) {
    Contraction product = *node.as<Contraction>();
    const std::optional<Codes> first = codes_of(operands[0]);
    const std::optional<Codes> second = first ? codes_of(operands[1]) : std::nullopt;
    if (!first || !second) return std::nullopt;
    Factor left{*first, product.left};
    Factor right{*second, product.right};
    const bool has_weights = rewriter_.builder().graph.is_constant(right.codes.bytes.id);
    const Extent terms = element_count(product.extents);
    // Only weights can be laid out for the instructions that make bytes faster than floats.
    if (!can_multiply(left, node) || !can_multiply(right, node) ||
        (is_float(node.type.dtype) && !(has_weights && surely_at_most(terms, most_exact_terms)))) {
      return std::nullopt;
    }
    const Extents axes = concatenate(node.shape(), product.extents);
    for (Factor* factor : {&left, &right}) {
      convert(factor->codes, factor == &left ? DType::uint8 : DType::int8);
      if (factor->codes.zero && !pad_with_zero_point(*factor, axes)) return std::nullopt;
    }
    const Value sums = centred_product(left, right, product, node.shape(), has_weights);
    if (!left.codes.scale || !right.codes.scale) return sums;
    const auto scale = [&](Value own, const Access& access) {
      return over_result(own, access, node.shape()).value_or(own);
    };
    const Value left_scale = scale(*left.codes.scale, product.left);
    const Value both = left_scale * scale(*right.codes.scale, product.right);
    const Extents channels = channels_of(sums).value_or(Extents());
    const Value scales = broadcast_to(both, broadcast_shapes(both.shape(), channels));
    return cast(sums, DType::float32) * scales;
  }

  /// The other kind of byte holds the same numbers, 128 higher or lower.
  void convert(Codes& codes, DType dtype) {
    if (codes.bytes.dtype() == dtype) return;
    const auto [entry, is_new] = converted_.emplace(codes.bytes.id, codes.bytes);
    if (is_new) entry->second = bitcast(bitcast(codes.bytes, DType::uint8) ^ 128, dtype);
    codes.bytes = entry->second;
    const double shift = dtype == DType::uint8 ? 128 : -128;
    const std::optional<double> known = codes.zero ? scalar_of(codes.zero->node()) : 0;
    if (!known) {
      codes.zero = codes.zero.value_or(codes.bytes) + shift;
    } else if (*known + shift == 0) {
      codes.zero.reset();
    } else {
      codes.zero = full(rewriter_.builder(), {DType::int32, {}}, *known + shift);
    }
  }

  /// Outside its factor, a contraction reads the byte 0, which does not stand for zero.
  static bool pad_with_zero_point(Factor& factor, const Extents& axes) {
    Value& bytes = factor.codes.bytes;
    if (stays_inside(factor.access, bytes.shape(), ranges_of(axes))) return true;
    Extents shape = bytes.shape();
    Access inner = identity_access(shape.size());
    for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
      const Interval reach = factor.access[dimension].bounds(ranges_of(axes));
      if (reach.within(shape[dimension])) continue;
      if (reach.low.is_open()) return false;
      shape[dimension] = reach.high - reach.low + 1;
      inner[dimension] += reach.low;
      factor.access[dimension] += -reach.low;
    }
    const Value zero = factor.codes.zero.value_or(bytes);
    if (const std::optional<double> known = scalar_of(zero.node())) {
      bytes = view(bytes, shape, inner, *known);
    } else {
      const Value code = cast(zero, bytes.dtype());
      bytes = view(bytes ^ code, shape, inner) ^ code;
    }
    return true;
  }

  /// Lengthens the last reduced axis to whole steps of a dot instruction, with weights of zero.
  static void fill_steps(Factor& left, Factor& right, Extents& terms, size_t rank) {
    if (terms.empty() || terms.back().is_open() || terms.back().is(1)) return;
    const int64_t count = round_up(int64_t{terms.back()}, dot_terms);
    const size_t axis = rank + terms.size() - 1;
    const auto dimension_of = [&](const Factor& factor) {
      return dimension_following(factor.access, axis).value_or(factor.access.size());
    };
    const auto can_grow = [&](const Factor& factor) {
      const size_t dimension = dimension_of(factor);
      return dimension < factor.access.size() &&
             factor.codes.bytes.shape()[dimension].is(terms.back());
    };
    if (terms.back().is(count) || !can_grow(left) || !can_grow(right)) return;
    for (Factor* factor : {&left, &right}) {
      Value& bytes = factor->codes.bytes;
      const View* before = bytes.node().as<View>();
      // Any filling will do for the first factor, and one like its border's needs no second copy.
      const double fill = factor == &left && before != nullptr ? before->fill : 0;
      bytes = slice(bytes, dimension_of(*factor), 0, count, 1, fill);
    }
    terms.back() = count;
  }

  Value centred_product(const Factor& left, const Factor& right, const Contraction& product,
                        const Extents& shape, bool has_weights) {
    std::array factors{left, right};
    Extents terms = product.extents;
    if (has_weights) fill_steps(factors[0], factors[1], terms, shape.size());
    Value sums = rewriter_.builder().add(Contraction{terms, left.access, right.access},
                                         {factors[0].codes.bytes, factors[1].codes.bytes},
                                         {DType::int32, shape});
    const auto zero_of = [&](const Factor& factor) {
      return factor.codes.zero ? over_result(*factor.codes.zero, factor.access, shape)
                               : std::nullopt;
    };
    const std::optional<Value> left_zero = zero_of(left);
    if (left_zero) sums = sums - *left_zero * sums_of(right, product, shape);
    if (const std::optional<Value> right_zero = zero_of(right)) {
      Value own = sums_of(left, product, shape);
      if (left_zero) own = own - *left_zero * element_count(product.extents);
      sums = sums - *right_zero * own;
    }
    return sums;
  }

  const Graph& graph_;
  Rewriter rewriter_;
  std::map<ValueId, Value> converted_;
};

}  // namespace

Graph multiply_codes(const Graph& graph) {
  return Multiplier(graph).run();
}

}  // namespace veritune
