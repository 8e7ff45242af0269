#include "reference/hazard_sources.h"

#include <array>
#include <cmath>

#include "graph/traits.h"
#include "reference/elementwise.h"
#include "reference/indexing.h"
#include "reference/lines.h"

namespace veritune::reference {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

constexpr std::string_view wraps = "a signed integer overflows, and wraps";

/// `holds` takes the elements of both tensors, as float64.
template <class Holds>
Tensor flags_where(const Tensor& first, const Tensor& second, const Shape& shape, Holds holds) {
  const Tensor a = broadcast(cast(first, DType::float64), shape);
  const Tensor b = broadcast(cast(second, DType::float64), shape);
  Tensor flags({DType::boolean, shape});
  std::ranges::transform(a.elements<double>(), b.elements<double>(), flags.elements<bool>().begin(),
                         holds);
  return flags;
}

/// Whether a number, once truncated, is one of the integer dtype's.
auto fits_in(DType dtype) {
  const auto lowest = Scalar::of(dtype, -infinity).as<double>();
  const double end = std::ldexp(1.0, static_cast<int>(8 * size_of(dtype)) - (lowest < 0 ? 1 : 0));
  return [=](double x) { return std::trunc(x) >= lowest && x < end; };
}

/// Beside 2^63, float64 rounds a result that fits to one that does not, so that is left a margin.
auto leaves_range_of(DType dtype) {
  const double margin = size_of(dtype) == 8 ? 1 - 0x1p-52 : 1;
  return [margin, fits = fits_in(dtype)](double x) { return !fits(x * margin); };
}

/// Of a signed sum or product of many terms. Partial results may wrap and come back.
HazardSource wrapping_in(const Evaluated& it) {
  std::vector<Tensor> operands;
  for (const Tensor& operand : it.operands) {
    const bool is_index = it.node().is<Scatter>() && operands.size() == 1;
    operands.push_back(is_index ? operand : cast(operand, DType::float64));
  }
  Node exact = it.node();
  exact.type.dtype = DType::float64;
  const Tensor results = evaluate_node(exact, operands, Mode::typed);
  return {wraps, flags_where(results, results, exact.shape(),
                             [leaves = leaves_range_of(it.result.dtype())](double x, double) {
                               return leaves(x);
                             })};
}

std::vector<HazardSource> integer_sources(const Evaluated& it, ScalarOp op) {
  const DType dtype = it.result.dtype();
  const Shape& shape = it.result.shape();
  const auto where = [&](std::string_view what, auto holds) {
    return HazardSource{what, flags_where(it.operands.front(), it.operands.back(), shape, holds)};
  };
  const auto fits = fits_in(dtype);
  const auto bits = static_cast<double>(8 * size_of(dtype));
  const auto overflows = [&](auto exact) -> std::vector<HazardSource> {
    if (kind_of(dtype) != 'i') return {};
    return {where(wraps, [&, leaves = leaves_range_of(dtype)](double a, double b) {
      return leaves(exact(a, b));
    })};
  };
  switch (op) {
    case ScalarOp::shift_left:
    case ScalarOp::shift_right:
      return {where("a shift is by the dtype's width or more, or is negative",
                    [&](double, double b) { return b < 0 || b >= bits; })};
    case ScalarOp::div:
    case ScalarOp::rem:
      return {where("an integer is divided by zero", [](double, double b) { return b == 0; }),
              where("the lowest integer is divided by -1",
                    [&](double a, double b) { return b == -1 && !fits(-a) && a < 0; })};
    case ScalarOp::pow:
      return {where("an integer has a negative exponent",
                    [](double a, double b) { return b < 0 && std::abs(a) != 1; })};
    case ScalarOp::add: return overflows(std::plus());
    case ScalarOp::sub: return overflows(std::minus());
    case ScalarOp::mul: return overflows(std::multiplies());
    case ScalarOp::neg: return overflows([](double a, double) { return -a; });
    case ScalarOp::abs: return overflows([](double a, double) { return std::abs(a); });
    case ScalarOp::cast:
      if (!is_float(it.operands[0].dtype())) return {};
      return {where("a float that the integer dtype cannot hold is cast to it",
                    [&](double a, double) { return !fits(a); })};
    default: return {};
  }
}

HazardSource overflow_in(const Evaluated& it) {
  const Shape& shape = it.result.shape();
  const auto all_are_finite = [](double a, double b) {
    return std::isfinite(a) && std::isfinite(b) && a != 0 && b != 0;
  };
  const Tensor had_room =
      it.node().is<Elementwise>()
          ? flags_where(it.operands.front(), it.operands.back(), shape, all_are_finite)
          : Tensor::filled(shape, Scalar::of(std::ranges::all_of(it.operands, all_finite)));
  return {"a float overflows",
          flags_where(it.result, had_room, shape,
                      [](double x, double room) { return room != 0 && std::isinf(x); }),
          false, true};
}

HazardSource duplicates_in(const Evaluated& it, const Scatter& scatter) {
  const Shape& shape = it.result.shape();
  const std::array operands{Tensor::filled({DType::float64, shape}, 0), it.operands[1],
                            Tensor::filled({DType::float64, it.operands[2].shape()}, 1)};
  const Tensor counts = scatter_along({scatter.axis, ScalarOp::add}, operands);
  return {"a scatter writes one element more than once",
          flags_where(counts, counts, shape, [](double count, double) { return count > 1; })};
}

}  // namespace

bool rounding_may_decide(const Graph& graph, const Node& node) {
  return node.applies(ScalarOp::exp) ||
         (is_discontinuous(graph, node) && !is_narrow(node.type.dtype) &&
          !node.applies(ScalarOp::bitcast));
}

std::vector<HazardSource> sources_in(const Evaluated& it, const std::optional<Tensor>& wide) {
  const Node& node = it.node();
  std::vector<HazardSource> sources;
  if (const auto* each = node.as<Elementwise>(); each && is_integer(node.type.dtype)) {
    sources = integer_sources(it, each->op);
  }
  const std::optional<ScalarOp> combiner = combiner_of(node);
  if (kind_of(node.type.dtype) == 'i' && (combiner == ScalarOp::add || combiner == ScalarOp::mul)) {
    sources.push_back(wrapping_in(it));
  }
  if (const auto* scatter = node.as<Scatter>(); scatter && !scatter->combiner) {
    sources.push_back(duplicates_in(it, *scatter));
  }
  const bool can_overflow =
      accumulates(node) || (node.is<Elementwise>() && !node.applies(ScalarOp::bitcast) &&
                            !node.applies(ScalarOp::log1p) && !node.applies(ScalarOp::select));
  if (is_float(node.type.dtype) && can_overflow && !all_finite(it.result)) {
    sources.push_back(overflow_in(it));
  }
  if (wide) {
    const auto differ = [](double a, double b) {
      return std::isfinite(a - b) && std::abs(a - b) > 0.01 * (1 + std::abs(b));
    };
    sources.push_back(
        {node.applies(ScalarOp::exp)
             ? "a large addend, such as a mask, absorbs what float64 would keep"
             : "a comparison or a rounding is so close that float64 decides it the other way",
         node.applies(ScalarOp::exp) || node.applies(ScalarOp::rem)
             ? flags_where(it.result, *wide, node.shape(), differ)
             : flags_where(it.result, *wide, node.shape(),
                           [](double a, double b) { return std::abs(a - b) == 1; }),
         false});
  }
  return sources;
}

}  // namespace veritune::reference
