#include "check/bounds.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "reference/elementwise.h"
#include "reference/indexing.h"
#include "reference/reference.h"

namespace veritune {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double unit_roundoff = 0x1p-24;
constexpr double largest = std::numeric_limits<float>::max();
/// Allows for a device that flushes subnormal results.
constexpr double smallest_normal = std::numeric_limits<float>::min();

std::span<double> elements(const Tensor& tensor) {
  return tensor.elements<double>();
}

Tensor evaluate(const Node& node, const std::vector<Tensor>& operands) {
  return reference::evaluate_node(node, operands, reference::Mode::wide);
}

template <class Pick>
std::vector<Tensor> each(std::span<const Bounded> operands, Pick pick) {
  std::vector<Tensor> tensors;
  for (const Bounded& operand : operands) tensors.push_back(pick(operand));
  return tensors;
}

Tensor error_of(const Bounded& operand) {
  return operand.error ? *operand.error : Tensor::filled(operand.value.type(), 0);
}

Tensor magnitude_of(const Bounded& operand) {
  return reference::apply(Function::abs, std::array{operand.value}, operand.value.shape());
}

Tensor combine(Function function, const Tensor& left, const Tensor& right) {
  return reference::apply(function, std::array{left, right}, left.shape());
}

bool all_exact(std::span<const Bounded> operands) {
  return std::ranges::none_of(operands, [](const Bounded& x) { return x.error.has_value(); });
}

Bounded with_error(const Tensor& value, const Tensor& error) {
  const bool is_exact = std::ranges::all_of(elements(error), [](double x) { return x == 0; });
  return {value, is_exact ? std::nullopt : std::optional(error)};
}

/// Over the finite elements.
struct Range {
  double magnitude = 0;
  double quantum = infinity;  ///< the largest power of two that divides them all
  bool has_negative = false;
};

Range range_of(const Tensor& tensor) {
  constexpr uint64_t sign = uint64_t{1} << 63;
  constexpr uint64_t hidden_bit = uint64_t{1} << 52;
  constexpr uint64_t infinite = std::bit_cast<uint64_t>(infinity);
  uint64_t most = 0;
  uint64_t signs = 0;
  uint64_t lowest_bit = 4096;
  for (const double element : elements(tensor)) {
    const uint64_t bits = std::bit_cast<uint64_t>(element) & ~sign;
    const bool counts = bits != 0 && bits < infinite;
    most = std::max(most, counts ? bits : 0);
    signs |= bits != 0 ? std::bit_cast<uint64_t>(element) : 0;
    lowest_bit =
        std::min(lowest_bit, counts ? (bits >> 52) + std::countr_zero(bits | hidden_bit) : 4096);
  }
  return {std::bit_cast<double>(most),
          std::ldexp(1.0, std::min(static_cast<int>(lowest_bit) - 1075, 128)), (signs & sign) != 0};
}

/// A sum cannot round if its terms are multiples of one quantum and their magnitudes add up to at
/// most 2^24 of those: every partial sum, in any order, is then a float32.
Bounded bound_sum(const Node& node, std::span<const Bounded> operands, const Tensor& value) {
  const auto terms = static_cast<double>(element_count(reduced_extents(node)));
  Range term{1, 1, false};
  for (const Bounded& operand : operands) {
    const Range own = range_of(operand.value);
    term = {term.magnitude * own.magnitude, term.quantum * own.quantum,
            term.has_negative || own.has_negative};
  }
  const bool can_be_exact = all_exact(operands) && term.quantum >= smallest_normal;
  const double exact_up_to = can_be_exact ? std::min(term.quantum / unit_roundoff, largest) : -1;
  if (terms * term.magnitude <= exact_up_to) return {value, std::nullopt};

  const Tensor mass = term.has_negative ? evaluate(node, each(operands, magnitude_of)) : value;
  const auto at_most = [](const Bounded& x) {
    return combine(Function::add, magnitude_of(x), error_of(x));
  };
  const Tensor most = all_exact(operands) ? mass : evaluate(node, each(operands, at_most));
  const double growth = std::expm1((terms + 1) * unit_roundoff);
  const bool inputs_are_unjudged = std::ranges::any_of(
      operands, [](const Bounded& x) { return x.error && !all_finite(*x.error); });

  const Tensor error(value.type());
  const std::span<double> values = elements(value), masses = elements(mass), mosts = elements(most),
                          errors = elements(error);
  for (size_t i = 0; i < errors.size(); ++i) {
    if (!std::isfinite(values[i])) {
      errors[i] = inputs_are_unjudged ? infinity : 0;
    } else if (masses[i] <= exact_up_to) {
      errors[i] = 0;
    } else {
      const double bound = mosts[i] - masses[i] + growth * mosts[i] + terms * smallest_normal;
      errors[i] = mosts[i] * (1 + growth) <= largest ? bound : infinity;
    }
  }
  return with_error(value, error);
}

/// Every function is monotonic in each operand, or has a kink that no corner misses, except a
/// division through zero. So the extremes lie at the corners of the operands' intervals.
Tensor propagated_error(const Node& node, std::span<const Bounded> operands, const Tensor& value) {
  Tensor error = Tensor::filled(value.type(), 0);
  const std::span<double> values = elements(value), errors = elements(error);
  for (unsigned corner = 0; corner < 1U << operands.size(); ++corner) {
    std::vector<Tensor> moved;
    bool is_new = !all_exact(operands);
    for (const Bounded& operand : operands) {
      const bool upwards = ((corner >> moved.size()) & 1) != 0;
      is_new = is_new && (operand.error || !upwards);
      moved.push_back(operand.error && is_new ? combine(upwards ? Function::add : Function::sub,
                                                        operand.value, *operand.error)
                                              : operand.value);
    }
    if (!is_new) continue;
    const Tensor reached = evaluate(node, moved);
    const std::span<double> others = elements(reached);
    for (size_t i = 0; i < errors.size(); ++i) {
      if (others[i] == values[i] || (std::isnan(others[i]) && std::isnan(values[i]))) continue;
      const double distance = std::abs(others[i] - values[i]);
      errors[i] = std::isnan(distance) ? infinity : std::max(errors[i], distance);
    }
  }

  for (size_t position = 0; position < operands.size(); ++position) {
    const bool divides = position == 1 && node.applies(Function::div);
    if (!operands[position].error && !divides) continue;
    const Tensor own = reference::broadcast(operands[position].value, value.shape());
    const Tensor own_error = reference::broadcast(error_of(operands[position]), value.shape());
    const std::span<double> owns = elements(own), own_errors = elements(own_error);
    for (size_t i = 0; i < errors.size(); ++i) {
      if (std::isinf(own_errors[i]) || (divides && std::abs(owns[i]) <= own_errors[i])) {
        errors[i] = infinity;
      }
    }
  }
  return error;
}

/// The most that a function's own rounding adds, in units of roundoff (half an ULP at worst).
double roundoffs_of(Function function, const Accuracy& accuracy) {
  switch (function) {
    case Function::add:
    case Function::sub:
    case Function::mul: return 1;
    case Function::div: return accuracy.rounds_division ? 1 : 5;
    case Function::sqrt: return accuracy.rounds_division ? 1 : 6;
    case Function::exp: return 4;
    default: return 0;
  }
}

bool is_float32(double value) {
  return std::abs(value) <= largest && static_cast<float>(value) == value;
}

Bounded bound_elementwise(const Node& node, std::span<const Bounded> operands, const Tensor& value,
                          const Accuracy& accuracy) {
  const double roundoffs = roundoffs_of(node.as<Elementwise>()->function, accuracy);
  const bool rounds_correctly = roundoffs <= 1;
  const std::span<double> values = elements(value);
  if (all_exact(operands) && !node.applies(Function::div) && rounds_correctly &&
      (roundoffs == 0 || std::ranges::all_of(values, is_float32))) {
    return {value, std::nullopt};
  }
  const Tensor error = propagated_error(node, operands, value);
  const std::span<double> errors = elements(error);
  for (size_t i = 0; roundoffs > 0 && i < errors.size(); ++i) {
    // Of the exponentials, only that of zero is exact.
    const bool is_exact =
        errors[i] == 0 &&
        (rounds_correctly ? is_float32(values[i]) : values[i] == 1 && node.applies(Function::exp));
    if (is_exact || !std::isfinite(values[i])) continue;
    const double size = std::abs(values[i]);
    errors[i] += roundoffs * unit_roundoff * (size + errors[i]) + smallest_normal;
    if (size - errors[i] > largest * (1 + 2 * unit_roundoff)) {
      values[i] = std::copysign(infinity, values[i]);
      errors[i] = 0;
    } else if (size + errors[i] > largest) {
      errors[i] = infinity;
    }
  }
  return with_error(value, error);
}

/// A subnormal, even one that is a constant, may count as zero.
Bounded allow_flushing(const Bounded& exact) {
  const auto is_subnormal = [](double x) { return x != 0 && std::abs(x) < smallest_normal; };
  const std::span<double> values = elements(exact.value);
  if (std::ranges::none_of(values, is_subnormal)) return exact;
  const Tensor error(exact.value.type());
  for (size_t i = 0; i < values.size(); ++i) {
    elements(error)[i] = std::max(exact.error ? elements(*exact.error)[i] : 0,
                                  is_subnormal(values[i]) ? std::abs(values[i]) : 0);
  }
  return {exact.value, error};
}

Bounded bound_node(const Node& node, std::span<const Bounded> operands, const Accuracy& accuracy) {
  if (node.applies(Function::cast)) return operands[0];
  const Tensor value = evaluate(node, each(operands, [](const Bounded& x) { return x.value; }));
  if (node.is<Elementwise>()) return bound_elementwise(node, operands, value, accuracy);
  const auto* reduce = node.as<Reduce>();
  if (node.is<Contraction>() || (reduce != nullptr && reduce->combiner == Function::add)) {
    return bound_sum(node, operands, value);
  }
  if (all_exact(operands)) return {value, std::nullopt};

  // What is left picks elements, and is off by no more than any that it could have picked.
  Node picker = node;
  if (auto* view = std::get_if<View>(&picker.operation)) view->fill = 0;
  if (auto* extreme = std::get_if<Reduce>(&picker.operation)) extreme->combiner = Function::max;
  const Tensor picked = evaluate(picker, each(operands, error_of));
  return {value, combine(Function::max, picked, Tensor::of<double>({}, {0}))};
}

}  // namespace

Bounded evaluate_bounded(const Node& node, std::span<const Bounded> operands,
                         const Accuracy& accuracy) {
  const Bounded bounded = bound_node(node, operands, accuracy);
  return accuracy.keeps_subnormals ? bounded : allow_flushing(bounded);
}

}  // namespace veritune
