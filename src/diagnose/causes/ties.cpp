#include <algorithm>
#include <cmath>

#include "diagnose/causes/causes.h"
#include "diagnose/findings/pattern.h"
#include "reference/elementwise.h"
#include "support/os/parallel.h"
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

/// How many standard deviations the errors lie from having no sign, and from having nothing to do
/// with the right values: in the whole tensor, and in each slice along each axis.
double bias_of(const Tolerance& tolerance, const std::vector<double>& errors) {
  const Tensor values = reference::cast(tolerance.right(), DType::float64);
  const std::span<double> right = values.elements<double>();
  const Shape& shape = values.shape();
  const Shape strides = dense_strides(shape);
  double most = 0;
  for (size_t axis = 0; axis <= shape.size(); ++axis) {
    const int64_t extent = axis < shape.size() ? shape[axis] : 1;
    std::vector<std::array<double, 3>> slices(extent);  // the two sums, and that of the squares
    for (int64_t i = 0; i < std::ssize(errors); ++i) {
      if (std::isinf(errors[i])) continue;
      auto& [plain, aligned, squares] = slices[extent > 1 ? i / strides[axis] % extent : 0];
      plain += errors[i];
      aligned += right[i] < 0 ? -errors[i] : errors[i];
      squares += errors[i] * errors[i];
    }
    for (const auto& [plain, aligned, squares] : slices) {
      if (squares == 0) continue;
      most = std::max(most, std::max(std::abs(plain), std::abs(aligned)) / std::sqrt(squares));
    }
  }
  return most;
}

enum class Match : uint8_t { none, in_size, exact };

Match match_of(const Tolerance& tolerance, size_t output, const Tensor& actual,
               const Flips& flips) {
  const std::vector<double> errors = tolerance.errors(actual);
  std::vector<double> rests = errors;
  std::vector<double> spans(errors.size());  // between which several flips may add up
  bool has_cascade = false;
  double bias = 0;
  for (const Oracle::Flip& flip : flips) {
    const std::vector<double> moves = tolerance.errors(flip.outputs[output]);
    int64_t moved = 0;
    for (size_t i = 0; i < moves.size(); ++i) {
      if (std::abs(moves[i]) <=
          tolerance.limit_for(tolerance.right().at(static_cast<int64_t>(i)))) {
        continue;
      }
      ++moved;
      const double rest = errors[i] == moves[i] ? 0 : errors[i] - moves[i];
      if (std::abs(rest) < std::abs(rests[i])) rests[i] = rest;
      if (moves[i] * errors[i] > 0) spans[i] = std::max(spans[i], std::abs(moves[i]));
    }
    has_cascade = has_cascade || (moved >= cascade && norm_of(errors) <= 2 * norm_of(moves) &&
                                  peak_of(errors) <= 2 * peak_of(moves));
    bias = std::max(bias, bias_of(tolerance, moves));
  }
  if (!tolerance.distance(rests).departs()) return Match::exact;
  for (size_t i = 0; is_float(tolerance.dtype()) && i < rests.size(); ++i) {
    if (std::abs(errors[i]) < spans[i]) rests[i] = 0;
  }
  if (!has_cascade && tolerance.distance(rests).departs()) return Match::none;
  // Size alone would excuse any small fault, but those have a regularity that flips lack.
  const Pattern pattern = pattern_of(tolerance, actual);
  const bool is_regular = pattern.count >= 16 && (pattern.factor || pattern.offset);
  return is_regular || bias_of(tolerance, errors) > 1.5 * bias + 3 ? Match::none : Match::in_size;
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

Explanation by_near_ties(const Oracle& oracle, const Departures& departures) {
  Explanation explanation;
  bool is_exact = true;
  const Flips flips = gather_flips(oracle, [&](const Flips& so_far) {
    for (const auto& [output, actual] : departures) {
      if (explanation.explained.contains(output)) continue;
      const Match match = match_of(oracle.tolerance(output), output, actual, so_far);
      if (match != Match::none) explanation.explained.insert(output);
      is_exact = is_exact && match != Match::in_size;
    }
    return explanation.explained.size() == departures.size();
  });
  if (explanation.explained.empty()) return {};
  const Node* node = flipped_node(oracle, *explanation.explained.begin(), flips);
  explanation.finding = {
      .verdict = Verdict::unstable,
      .cause = "near-tie",
      .tensor = tensor_after(oracle.model(), node),
      .summary =
          fmt::format("a near-tie in {} flips within the rounding noise", place_of_flip(node)),
      .evidence = {is_exact ? "The reference differs in the same way when it rounds otherwise, and "
                              "nothing but the decisions is changed."
                            : "The reference moves as far when it rounds otherwise. No two runs "
                              "flip alike, so a fault of that size could hide among the flips."},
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
        if (oracle.tolerance(output).distance(flip.outputs[output]).departs()) moved = output;
      }
    }
    return moved.has_value();
  });
  return moved ? std::optional(place_of_flip(flipped_node(oracle, *moved, flips))) : std::nullopt;
}

}  // namespace veritune::diagnose
