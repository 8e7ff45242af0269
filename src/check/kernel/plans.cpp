#include "check/kernel/plans.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "check/kernel/byte_probes.h"
#include "check/kernel/normalization.h"
#include "graph/kernel/attention.h"
#include "graph/kernel/kernel.h"
#include "graph/summation.h"
#include "graph/traits.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

using enum ProbeStyle;

/// Plans are repeated with other seeds until they reach either of these.
constexpr double ample_effort = 1e6;
constexpr double ample_probes = 24;

/// A covering probe with this many bits leaves little for a wide one to find.
constexpr int ample_bits = 18;

/// At this scale even a quantum is so large that HardSwish and SiLU return their argument.
constexpr int linear_gain = 28;

bool picks_extreme(const Node& node) {
  return node.is<Reduce>() &&
         (combiner_of(node) == ScalarOp::max || combiner_of(node) == ScalarOp::min);
}

bool rounds(const Node& node) {
  return node.is<Elementwise>() && (node.applies(ScalarOp::mul) || is_inexact(node));
}

/// Whether it does more than the arithmetic and the clamps of float32, which the other probes
/// cover.
bool has_special_cases(const Node& node) {
  const auto* each = node.as<Elementwise>();
  constexpr std::array plain{ScalarOp::add,  ScalarOp::sub, ScalarOp::mul, ScalarOp::div,
                             ScalarOp::max,  ScalarOp::min, ScalarOp::neg, ScalarOp::abs,
                             ScalarOp::sqrt, ScalarOp::exp};
  return node.type.dtype != DType::float32 ||
         (each != nullptr && std::ranges::count(plain, each->op) == 0);
}

/// Whether its operand has to be small, or positive, for its result to say anything.
bool has_narrow_domain(const Node& node) {
  return std::ranges::any_of(
      std::array{ScalarOp::log, ScalarOp::log1p, ScalarOp::atan, ScalarOp::tanh, ScalarOp::erf},
      [&](ScalarOp op) { return node.applies(op); });
}

/// The arguments that a contraction multiplies.
std::set<ValueId> factor_arguments(const Graph& graph) {
  std::set<ValueId> factors;
  for (const Node& node : graph.nodes()) {
    for (const ValueId operand : node.operands) {
      if (node.is<Contraction>() && accumulates(node) && graph[operand].is<Input>()) {
        factors.insert(operand);
      }
    }
  }
  if (const auto normalized = normalized_factor(graph)) factors.insert(normalized->shift);
  return factors;
}

void add_covering(const Graph& graph, int gain, std::vector<ProbePlan>& plans) {
  // A pooled sum shows only when it wins, which at a border a sum of positive terms never does.
  const bool is_pooled = std::ranges::any_of(graph.nodes(), picks_extreme);
  const bool has_signs = is_pooled || terms_before_normalization(graph);
  for (const ValueId factor : factor_arguments(graph)) {
    for (int turn = 0; turn < (is_pooled ? 5 : 1); ++turn) {
      for (int part = 0; part < covering_of(graph).parts; ++part) {
        plans.push_back({covering, factor, gain, part, {}, 0, has_signs});
      }
    }
  }
}

/// Three sums in a row leave no room for every term to be wide. Each takes its turn at being dense,
/// while sparse weights let the others pass their operands through. Tables are never sparse, but
/// each instruction of their product runs on all the points, so one point can test it.
void add_focused(const Graph& graph, int gain, std::vector<ProbePlan>& plans) {
  const auto has_table = [&](const Node& node) { return table_of(graph, node) != nullptr; };
  const bool has_tables = std::ranges::any_of(graph.nodes(), has_table);
  const ValueId first = graph.inputs().front();
  for (ValueId value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    if (!node.is<Contraction>() || has_table(node)) continue;
    for (int part = 0; has_tables && part < covering_of(graph).parts; ++part) {
      plans.push_back({covering, node.operands[1], gain, part});
    }
    for (const ValueId subject : {first, node.operands[1]}) {
      plans.insert(
          plans.end(), 2,
          {.style = wide, .subject = subject, .gain = gain, .focus = has_tables ? 0 : value});
    }
  }
}

/// Each constant's roundings cancel at some lengths, so there are two. A variance or a Softmax
/// needs a third probe, which mixes two.
void add_drifting(const Graph& graph, std::vector<ProbePlan>& plans) {
  int count = 0;
  for (const Node& node : graph.nodes()) {
    if (is_long_sum(node)) count = std::max(count, node.is<Reduce>() ? 3 : 2);
  }
  for (int part = 0; part < count; ++part) plans.push_back({.style = drifting, .part = part});
}

std::vector<ProbePlan> plan_for_attention(const Attention& attention, double effort) {
  std::vector<ProbePlan> plans{{dense}, {swinging}, {zeros}};
  // Far from zero on both sides, and then all far below it.
  plans.push_back({attentive, attention.values, 8});
  plans.push_back({attentive, attention.values, 8, 1});
  const auto wanted = static_cast<size_t>(std::clamp(ample_effort / effort, 11.0, ample_probes));
  const std::array subjects{attention.queries, attention.keys, attention.values};
  while (plans.size() < wanted) plans.push_back({attentive, subjects.at(plans.size() % 3)});
  // One NaN among the keys would hide all that happens to the others in its head.
  for (const ValueId subject : subjects) plans.push_back({nan, subject, 0, 1});
  return plans;
}

/// A term of a maximum shows only when it wins, and random inputs make one winner per result. With
/// few results, each term gets a probe of its own. In a long row that means those at the ends:
/// they pass through every instruction of the loop's body and of its remainder.
void add_needles(const Graph& graph, const Node& node, double effort,
                 std::vector<ProbePlan>& plans) {
  constexpr int64_t widest_tile = 128;
  constexpr double most_effort = 4e7;
  const Reduce& reduction = *node.as<Reduce>();
  if (element_count(node.shape()) >= 8 * element_count(reduction.extents)) return;

  const Shape& shape = graph[node.operands[0]].shape();
  const Shape strides = dense_strides(shape);
  probe::Needles needles{.value = reduction.combiner == ScalarOp::max ? 1000.0F : -1000.0F};
  int64_t row = 0;  // from the first reduced dimension inwards
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    const std::vector<Affine::Term>& terms = reduction.access[dimension].terms();
    if (terms.empty() || terms.back().variable < node.shape().size()) continue;
    row = std::max(row, strides[dimension] * shape[dimension]);
    needles.stride = strides[dimension];
  }
  needles.period = row / needles.stride;
  const int64_t count =
      std::min({needles.period, 2 * widest_tile, 2 + static_cast<int64_t>(most_effort / effort)});
  for (int64_t i = 0; i < count; ++i) {
    needles.position = i % 2 == 0 ? i / 2 : needles.period - 1 - i / 2;
    plans.push_back({.style = needle, .subject = node.operands[0], .needles = needles});
  }
}

}  // namespace

std::string name_of(const ProbePlan& plan) {
  // In the order of the enumeration.
  constexpr std::array names{"dense",  "swinging", "wide",      "covering", "full-width", "flat",
                             "flat",   "level",    "needle",    "negative", "large-mean", "huge",
                             "masked", "NaN",      "attentive", "drifting", "extreme",    "wild"};
  return names[static_cast<size_t>(plan.style)];
}

bool draws_winners(const ProbePlan& plan) {
  return plan.style == negative || plan.style == huge || (plan.style == attentive && plan.gain > 0);
}

std::vector<ProbePlan> plans_for_tails(const std::vector<ProbePlan>& plans) {
  constexpr int most_needles = 4;
  std::map<ProbeStyle, int> counts;
  std::vector<ProbePlan> kept;
  for (const ProbePlan& plan : plans) {
    const bool counts_terms = plan.style == dense || plan.style == zeros || draws_winners(plan);
    const int most = plan.style == needle ? most_needles : counts_terms ? 1 : 0;
    if (counts[plan.style]++ < most || (plan.style == dense && plan.part == 1)) {
      kept.push_back(plan);
    }
  }
  return kept;
}

double share_for_winners(const Graph& graph) {
  constexpr double wins = 16;
  double share = 0;
  for (const Node& node : graph.nodes()) {
    if (!picks_extreme(node)) continue;
    share = std::max(share, wins * real(element_count(reduced_extents(node))) /
                                real(element_count(node.shape())));
  }
  return share;
}

double growth_of(const Graph& graph, const Node& contraction) {
  const Tensor* table = table_of(graph, contraction);
  if (table == nullptr) return static_cast<double>(element_count(reduced_extents(contraction)));
  std::vector<double> rows(table->shape()[0]);
  for (int64_t i = 0; i < table->size(); ++i) rows[i / table->shape()[1]] += std::abs(table->at(i));
  return std::ranges::max(rows);
}

Covering covering_of(const Graph& graph) {
  // The narrowest numbers average 3/4 of their range, so 5,461 of them fit in an exact sum; the
  // rest of the room is for chance.
  constexpr double least_bits = least_wide_bits;
  constexpr double most_in_one = 4900;
  constexpr double most_per_part = 4000;
  constexpr double most_parts = 16;
  // Around a product, only the weights are covered, and tables turn a constant into little else.
  constexpr double growth_of_a_constant = 3;
  const bool has_product = std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return node.is<Contraction>() && table_of(graph, node) == nullptr;
  });
  double terms = 1;
  for (const Node& node : graph.nodes()) {
    if (!node.is<Contraction>()) continue;
    terms *= has_product && table_of(graph, node) != nullptr ? growth_of_a_constant
                                                             : growth_of(graph, node) + 1;
  }
  if (const std::optional<double> room = terms_before_normalization(graph)) {
    const double parts = std::ceil(terms / std::min(*room, most_per_part));
    return {least_wide_bits, static_cast<int>(std::min(parts, most_parts))};
  }
  const double bits = std::max(std::floor(std::log2(0x1p24 / (terms + 1))), least_bits);
  const double parts =
      terms <= most_in_one ? 1 : std::min(std::ceil(terms / most_per_part), most_parts);
  return {static_cast<int>(bits), static_cast<int>(parts)};
}

std::vector<ProbePlan> plan_probes(const Graph& graph, double effort) {
  if (multiplies_bytes(graph)) {
    std::vector<ProbePlan> plans = plan_byte_probes();
    // Whether a sum of wild floats overflows depends on its order.
    if (std::ranges::any_of(graph.nodes(), accumulates)) {
      std::erase_if(plans, [](const ProbePlan& plan) { return plan.style == wild; });
    }
    return plans;
  }
  if (const auto attention = as_attention(graph); attention && attention->has_maximum) {
    std::vector<ProbePlan> plans = plan_for_attention(*attention, effort);
    add_drifting(graph, plans);
    return plans;
  }
  const auto has = [&](auto predicate) { return std::ranges::any_of(graph.nodes(), predicate); };
  const bool multiplies =
      has([](const Node& node) { return node.is<Contraction>() && accumulates(node); });
  const bool sums_results = has([&](const Node& node) {
    return node.is<Reduce>() && !picks_extreme(node) && !graph[node.operands[0]].is<Input>();
  });
  const bool exponentiates = has([](const Node& node) { return node.applies(ScalarOp::exp); });

  std::vector<ProbePlan> plans{{dense}, {swinging}};
  std::vector<ProbePlan> optional;
  const auto add = [](std::vector<ProbePlan>& list, const std::vector<ProbeStyle>& styles) {
    for (const ProbeStyle style : styles) list.push_back({style});
  };
  const bool is_deep = std::ranges::count_if(graph.nodes(), &Node::is<Contraction>) > 2;
  for (const ValueId factor : is_deep ? std::set<ValueId>() : factor_arguments(graph)) {
    (covering_of(graph).bits < ample_bits ? plans : optional).push_back({wide, factor});
  }
  // Each inner clamp has to act, and to show through the next.
  if (is_deep) add(plans, {swinging, swinging, swinging});
  const auto add_narrowing = is_deep ? add_focused : add_covering;
  add_narrowing(graph, 0, plans);
  if (multiplies && has(rounds)) {
    plans.push_back({.style = dense, .gain = linear_gain});
    add_narrowing(graph, linear_gain, plans);
  }
  // Filling a large table takes long, and the few rows that a gather reads add little each time.
  const bool normalizes =
      sums_results && has([](const Node& it) { return it.applies(ScalarOp::sqrt); });
  const bool is_costly = (multiplies && !normalizes) || has(std::mem_fn(&Node::is<Gather>));
  add(is_costly ? optional : plans, {ProbeStyle::full});
  add(plans, {nan});
  if (has(has_narrow_domain) && !multiplies) {
    plans.insert(plans.end(), {{dense, 0, -2}, {swinging, 0, -5}});
  }
  if (has(has_special_cases) && !has(accumulates)) {
    add(has(std::mem_fn(&Node::is<Gather>)) ? optional : plans, {wild, wild});
  }
  if (sums_results && has(rounds)) add(plans, {zeros, fours});
  if (normalizes) add(plans, {level});
  if (const auto factor = normalized_factor(graph)) plans.push_back({wide, factor->shift, 0, 1});
  if (has(picks_extreme)) add(plans, {negative});
  if (has(picks_extreme) && exponentiates) add(plans, {large_mean, huge, masked});

  const auto wanted = static_cast<size_t>(std::min(ample_effort / effort, ample_probes));
  optional.insert(optional.end(), plans.begin(), plans.end());
  for (size_t i = 0; plans.size() < wanted; ++i) plans.push_back(optional[i % optional.size()]);
  add_drifting(graph, plans);
  for (const Node& node : graph.nodes()) {
    if (picks_extreme(node)) add_needles(graph, node, effort, plans);
  }
  return plans;
}

}  // namespace veritune
