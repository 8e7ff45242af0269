#include "check/kernel/byte_probes.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace veritune {
namespace {

using enum ProbeStyle;

/// A typical result lies this many steps from its zero point.
constexpr double typical_steps = 32;

struct Factors {
  probe::Recipe left;
  probe::Recipe right;
  double typical_term;
};

/// The weights have both signs, so that a sum grows only with the root of its length.
Factors factors_for(ProbeStyle style) {
  if (style == dense) return {{.high = 2}, {.low = -1}, 1.6};
  if (style == extreme) {
    return {{.low = 255, .high = 255, .density = 0.9F},
            {.low = 127, .high = 127, .density = 0.5F, .background = -128},
            255 * 128};
  }
  return {{.high = 255, .density = 0.99F}, {.low = -128, .high = 127, .density = 0.99F}, 147 * 74};
}

/// Here it is the first factor that has both signs.
Factors nibble_factors_for(ProbeStyle style) {
  const Factors bytes = factors_for(style == extreme ? extreme : swinging);
  if (style == dense) return {{.low = -1}, {.high = 255}, 9};
  return {bytes.right, bytes.left, bytes.typical_term / 17};
}

/// What the constants in the code multiply a value by, before anything rounds them.
double gain_in_code(const Graph& graph, ValueId first) {
  std::vector<double> gains(graph.size());
  double last = gains[first] = 1;
  for (ValueId value = first + 1; value < graph.size(); ++value) {
    const Node& node = graph[value];
    if (node.applies(ScalarOp::round)) break;
    for (const ValueId operand : node.operands) {
      gains[value] = std::max(gains[value], gains[operand]);
    }
    if (gains[value] == 0) continue;
    const double constant = std::abs(scalar_of(graph[node.operands.back()]).value_or(1));
    if (std::isnormal(constant) && node.applies(ScalarOp::mul)) gains[value] *= constant;
    if (std::isnormal(constant) && node.applies(ScalarOp::div)) gains[value] /= constant;
    last = gains[value];
  }
  return last;
}

int exponent_near(double size) {
  return static_cast<int>(std::clamp(std::round(std::log2(size)), -60.0, 60.0));
}

}  // namespace

std::vector<ProbePlan> plan_byte_probes() {
  // Part 1 mirrors the results, since a zero point of 0 hides those below it.
  return {{dense},
          {.style = dense, .part = 1},
          {swinging},
          {.style = swinging, .part = 1},
          {extreme},
          {.style = extreme, .part = 1},
          {dense, 0, -1},
          {dense, 1, -1},
          {swinging, 0, 3},
          {nan},
          {wild}};
}

std::map<ValueId, probe::Recipe> byte_recipes(const Graph& graph, const ProbePlan& plan) {
  const auto is_product = [&](const Node& node) { return is_byte_product(graph, node); };
  const auto product = std::ranges::find_if(graph.nodes(), is_product);
  const Factors factors =
      has_nibble_factor(graph, *product) ? nibble_factors_for(plan.style) : factors_for(plan.style);
  const double sum =
      factors.typical_term * std::sqrt(real(element_count(reduced_extents(*product))));
  const bool rounds = std::ranges::any_of(
      graph.nodes(), [](const Node& it) { return it.applies(ScalarOp::round); });
  // Results that stay floats should be small enough for an activation to bend them.
  const auto step_of = [&](ValueId value) {
    return rounds ? 1 / gain_in_code(graph, value) : 1.0 / 16;
  };
  const double step = step_of(product - graph.nodes().begin());
  // In a dense probe each term moves its result by a step or more; at half that, many results are
  // ties.
  const int exponent =
      plan.gain +
      exponent_near(plan.style == dense && rounds ? step : typical_steps * step / sum / 2);
  const int sign = plan.part == 0 ? 1 : -1;

  std::map<ValueId, probe::Recipe> recipes;
  const std::vector<std::vector<ValueId>> users = users_of(graph);
  bool is_scaled = false;
  for (const ValueId input : graph.inputs()) {
    const DType dtype = graph[input].type.dtype;
    const bool multiplies = graph[users[input].front()].applies(ScalarOp::mul);
    const auto most = static_cast<int32_t>(multiplies ? 3 : std::clamp(sum / 2, 1.0, 1e9));
    probe::Recipe& recipe = recipes[input] = {.low = -most, .high = most, .density = 0.9F};
    if (size_of(dtype) == 1) recipe.exponent = 1;
    if (!is_float(dtype)) continue;
    const auto up_to = [&](int32_t largest, int power) {
      return probe::Recipe{0, std::min(sign, sign * largest), std::max(sign, sign * largest),
                           power};
    };
    if (multiplies && !std::exchange(is_scaled, true)) {
      // A channel with an even scale would have no tie.
      recipe = up_to(plan.style != dense ? 3 : plan.gain < 0 ? 1 : 2, exponent);
    } else {
      recipe = multiplies ? probe::Recipe{.high = 2} : up_to(8, exponent_near(step_of(input)));
    }
    if (plan.style == nan) recipe.density = 0.8F;
    recipe.background = plan.style == nan ? NAN : 0;
  }
  recipes[product->operands[0]] = factors.left;
  if (rounds && !is_scaled && plan.style == swinging) {
    // With its scale in the code, only smaller factors keep a sum in range.
    recipes[product->operands[0]].high =
        static_cast<int32_t>(std::clamp(std::ldexp(510, exponent), 1.0, 255.0));
  }
  recipes[product->operands[1]] = factors.right;
  return recipes;
}

}  // namespace veritune
