#include <algorithm>
#include <cmath>

#include "diagnose/causes.h"
#include "support/parallel.h"
#include "support/text.h"

namespace veritune::diagnose {
namespace {

using Flips = std::vector<Oracle::Flip>;

/// Flips that move this many elements feed one another, as a quantised model's do, and no two runs
/// repeat them.
constexpr int64_t cascade = 32;

/// Adds pairs of runs until `is_enough`. One of a pair flips nine near-ties in ten.
Flips gather_flips(const Oracle& oracle, const std::function<bool(const Flips&)>& is_enough) {
  Flips flips;
  const size_t seeds = !oracle.widened().has_decisions() ? 0 : oracle.is_cheap() ? 32 : 4;
  for (size_t seed = 0; seed < seeds; seed += 2) {
    std::array<std::optional<Oracle::Flip>, 2> pair;
    parallel_for(pair.size(), [&](size_t i) { pair.at(i) = oracle.flip(seed + i); });
    for (const std::optional<Oracle::Flip>& flip : pair) {
      if (flip) flips.push_back(*flip);
    }
    if (!flips.empty() && is_enough(flips)) break;
  }
  return flips;
}

double largest_error(const std::vector<double>& errors) {
  double largest = 0;
  for (const double error : errors) largest = std::max(largest, std::abs(error));
  return largest;
}

bool flips_explain(const Band& band, size_t output, const Tensor& actual, const Flips& flips) {
  const std::vector<double> errors = band.errors(actual);
  std::vector<double> rests = errors;
  std::vector<double> spans(errors.size());  // between which several flips may add up
  for (const Oracle::Flip& flip : flips) {
    const std::vector<double> moves = band.errors(flip.outputs[output]);
    int64_t moved = 0;
    for (size_t i = 0; i < moves.size(); ++i) {
      if (std::abs(moves[i]) <= band.tolerance(band.right().at(static_cast<int64_t>(i)))) continue;
      ++moved;
      const double rest = errors[i] == moves[i] ? 0 : errors[i] - moves[i];
      if (std::abs(rest) < std::abs(rests[i])) rests[i] = rest;
      if (moves[i] * errors[i] > 0) spans[i] = std::max(spans[i], std::abs(moves[i]));
    }
    if (moved >= cascade && norm_of(errors) <= 2 * norm_of(moves) &&
        largest_error(errors) <= 2 * largest_error(moves)) {
      return true;
    }
  }
  for (size_t i = 0; is_float(band.dtype()) && i < rests.size(); ++i) {
    if (std::abs(errors[i]) < spans[i]) rests[i] = 0;
  }
  return !band.distance(rests).departs();
}

/// The last decision that flipped on the way to an output.
const Node* flipped_node(const Oracle& oracle, size_t output, const Flips& flips) {
  const Graph& model = oracle.model();
  const std::vector<bool> is_upstream = needed_for(model, {model.outputs()[output].value});
  std::optional<ValueId> last;
  for (const Oracle::Flip& flip : flips) {
    for (const ValueId value : flip.flipped) {
      if (is_upstream[value]) last = std::max(last, std::optional(value));
    }
  }
  return last ? &model[*last] : nullptr;
}

std::string place_of_flip(const Node* node) {
  if (node == nullptr) return "a loop";
  return node->origin.empty() ? quote(node->name) : node->origin;
}

/// The first of the model's own tensors that a node's result goes into.
std::optional<std::string> tensor_after(const Graph& model, const Node* node) {
  for (; node != nullptr && node != model.nodes().data() + model.size(); ++node) {
    if (!node->name.empty() && !node->is<Constant>()) return node->name;
  }
  return std::nullopt;
}

}  // namespace

Explanation by_near_ties(const Oracle& oracle, const Strays& strays) {
  Explanation explanation;
  const Flips flips = gather_flips(oracle, [&](const Flips& so_far) {
    for (const auto& [output, actual] : strays) {
      if (explanation.explained.contains(output)) continue;
      if (flips_explain(oracle.band(output), output, actual, so_far)) {
        explanation.explained.insert(output);
      }
    }
    return explanation.explained.size() == strays.size();
  });
  if (explanation.explained.empty()) return {};
  const Node* node = flipped_node(oracle, *explanation.explained.begin(), flips);
  explanation.finding = {
      .verdict = Verdict::unstable,
      .cause = "near-tie",
      .tensor = tensor_after(oracle.model(), node),
      .summary =
          fmt::format("a near-tie in {} flips within the rounding noise", place_of_flip(node)),
      .evidence = {"The reference differs in the same way when its sums are rounded otherwise, and "
                   "nothing but the decisions is changed."},
      .next_step = fmt::format("Either answer is right. Compare the values that go into {}, or use "
                               "inputs with a clear margin.",
                               place_of_flip(node))};
  return explanation;
}

std::optional<std::string> unstable_node(const Oracle& oracle) {
  std::optional<size_t> moved;
  const Flips flips = gather_flips(oracle, [&](const Flips& so_far) {
    for (const Oracle::Flip& flip : so_far) {
      for (size_t output = 0; output < flip.outputs.size(); ++output) {
        if (oracle.band(output).distance(flip.outputs[output]).departs()) moved = output;
      }
    }
    return moved.has_value();
  });
  return moved ? std::optional(place_of_flip(flipped_node(oracle, *moved, flips))) : std::nullopt;
}

}  // namespace veritune::diagnose
