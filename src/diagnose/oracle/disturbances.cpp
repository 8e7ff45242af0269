#include "diagnose/oracle/disturbances.h"

#include "check/model/noise.h"
#include "diagnose/oracle/rounding.h"
#include "diagnose/oracle/tolerance.h"
#include "graph/traits.h"
#include "reference/elementwise.h"
#include "reference/indexing.h"

namespace veritune::diagnose {
namespace {

double ulp_of(DType dtype) {
  return std::ldexp(1.0, -mantissa_of(dtype));
}

/// ONNX's formula for it, or the usual approximation, cancels against 1.
bool has_absolute_error(const Node& node) {
  const std::string_view type = operator_of(node);
  return node.applies(ScalarOp::expm1) ||
         (!node.name.empty() && (type == "Sigmoid" || type == "Softplus" || type == "Gelu"));
}

/// Where a Resize samples its input. Runtimes work that out in float32, each by its own formula,
/// which only a scale such as 2 makes exact.
bool holds_rounded_coordinates(const Node& node) {
  const std::string_view type = operator_of(node);
  return (type == "Resize" || type == "Upsample") && node.is<Constant>() && node.name.empty() &&
         node.type.dtype == DType::float64 && node.shape().size() == 2 &&
         std::ranges::any_of(node.as<Constant>()->value.elements<double>(),
                             [](double x) { return std::fmod(x, 0x1p-8) != 0; });
}

Tensor moved_coordinates(const Tensor& coordinates, const std::function<double(double)>& ulps) {
  return mapped(coordinates, [&](double x) {
    return x + (std::abs(x) + 0.5) * ulp_of(DType::float32) * ulps(x);
  });
}

/// From -1 to 1, and always the same for one key.
double draw_for(uint64_t key) {
  key = (key ^ (key >> 32)) * 0x9e3779b97f4a7c15;
  key = (key ^ (key >> 29)) * 0xbf58476d1ce4e5b9;
  return static_cast<double>(static_cast<int64_t>(key ^ (key >> 32))) * 0x1p-63;
}

/// The size of a sum's partial results, whose rounding stays however much of them cancels.
double size_of_partial_sums(const reference::Evaluated& it) {
  if (!it.node().sums()) return 0;
  double size = std::sqrt(static_cast<double>(element_count(reduced_extents(it.node()))));
  for (const Tensor& operand : it.operands) {
    const Tensor terms = reference::cast(operand, DType::float64);
    size *= norm_of(terms.elements<double>()) /
            std::sqrt(static_cast<double>(std::max<int64_t>(terms.size(), 1)));
  }
  return size;
}

}  // namespace

Tensor rounded_as_declared(const Tensor& result, const Role& role) {
  if (!role.narrows_to) return result;
  return mapped(result, [narrow = *role.narrows_to, overflows = role.is_explicit](double x) {
    return overflows || std::abs(x) <= largest_float16 ? stored_as(narrow, x)
                                                       : with_mantissa(x, mantissa_of(narrow));
  });
}

Tensor rounded_if_due(const reference::Evaluated& it, const Role& role) {
  if (role.narrows_to) {
    return role.is_explicit || role.is_pinned ? rounded_as_declared(it.result, role) : it.result;
  }
  const DType dtype = it.node().type.dtype;
  return role.is_pinned ? reference::cast(reference::cast(it.result, dtype), it.result.dtype())
                        : it.result;
}

Tensor jittered(const reference::Evaluated& it, const Role& role, bool is_input,
                std::mt19937_64& random) {
  const Node& node = it.node();
  if (holds_rounded_coordinates(node)) {
    return moved_coordinates(it.result, [&](double) { return draw_for(random()) / 2; });
  }
  const bool is_absolute = has_absolute_error(node);
  if (!is_input && !is_absolute && !is_inexact(node)) return rounded_as_declared(it.result, role);
  const double step = role.narrows_to ? ulp_of(*role.narrows_to) / 2 : ulp_of(node.type.dtype);
  const double floor = is_absolute ? step / 2 : 0;
  return mapped(it.result, [&, coins = uint64_t{1}](double x) mutable {
    // The highest bit marks the end of the coins.
    coins = coins > 3 ? coins / 2 : random() | (uint64_t{1} << 63);
    const auto sign = static_cast<double>(2 * static_cast<int>(coins % 2) - 1);
    // A whole number is meant as it is: a mask, a count, or the size of a grid.
    const bool is_exact =
        is_input && (std::abs(x) > 0x1p52 ||
                     x == static_cast<double>(static_cast<int64_t>(std::isnan(x) ? 0 : x)));
    return is_exact ? x : x * (1 + sign * step) + std::copysign(floor * (1 + sign), x);
  });
}

Tensor shaken(const reference::Evaluated& it, const Role& role, size_t seed) {
  const Node& node = it.node();
  const uint64_t salt = (it.value + 1) * 0x2545f4914f6cdd1d + (seed / 2) * 0xd6e8feb86659fd93;
  const double direction = seed % 2 == 0 ? 1 : -1;
  if (holds_rounded_coordinates(node)) {
    return moved_coordinates(it.result, [&](double x) {
      return 4 * direction * draw_for(std::bit_cast<uint64_t>(x) + salt);
    });
  }
  const bool computes = is_inexact(node) || role.narrows_to || node.applies(ScalarOp::add) ||
                        node.applies(ScalarOp::sub) || node.applies(ScalarOp::mul);
  if (!computes || role.is_explicit || node.is<Input>() || it.graph.is_constant(it.value)) {
    return rounded_if_due(it, role);
  }
  const DType dtype = role.narrows_to.value_or(node.type.dtype);
  const double step = direction * (role.narrows_to ? 2 : shake_ulps) * ulp_of(dtype);
  const double floor = size_of_partial_sums(it);
  const int bits = dtype == DType::float64 ? 44 : mantissa_of(dtype);
  return mapped(it.result, [&, sums = accumulates(node), position = uint64_t{0}](double x) mutable {
    // One function gives equal operands equal results, whereas each sum may have its own order.
    const uint64_t key = sums ? ++position : std::bit_cast<uint64_t>(x);
    if (!std::isfinite(x) || with_mantissa(x, bits) == x) return x;
    return x + (std::abs(x) + floor) * step * draw_for(key + salt);
  });
}

Tensor decided_as(const reference::Evaluated& it, const Tensor& taken) {
  Tensor same = reference::cast(taken, it.result.dtype());
  if (!it.node().applies(ScalarOp::rem)) return same;
  // A remainder decides only how many divisors go, and keeps the noise of its dividend.
  const Tensor divisors = reference::broadcast(it.operands[1], same.shape());
  return mapped(it.result, [&, i = int64_t{0}](double own) mutable {
    const double divisor = divisors.at(i);
    const double jump = std::round((same.at(i++) - own) / divisor) * divisor;
    return std::isfinite(jump) ? own + jump : own;
  });
}

}  // namespace veritune::diagnose
