#include <algorithm>
#include <cmath>

#include "diagnose/causes/causes.h"
#include "graph/builder.h"
#include "graph/indexing.h"
#include "reference/elementwise.h"
#include "support/os/this_process.h"
#include "support/text.h"

namespace veritune::diagnose {
namespace {

/// A way in which inputs reach a runtime otherwise than was meant.
struct Mistake {
  std::string cause;
  std::string description;  ///< of the inputs that the runtime then gets
  std::string advice;
  Run inputs;
};

Tensor transformed(const Tensor& tensor, const std::function<Value(Value)>& transform) {
  Builder builder;
  return reference::evaluate_value(builder.graph, transform(builder.constant(tensor)).id)
      .reshaped(tensor.shape());
}

class Mistakes {
 public:
  explicit Mistakes(const Oracle& oracle)
      : inputs_(oracle.inputs()), ports_(input_signature(oracle.model())) {
    Run zeros;
    for (const Port& port : ports_) zeros.push_back(Tensor::filled(port.type, 0));
    if (inputs_.size() > 1) list_.push_back({"zeros", "inputs that are all zeros", unfed, zeros});
    for (size_t i = 0; i < inputs_.size() && i < most_inputs; ++i) {
      add(i, "zeros", "all zeros", unfed, zeros[i]);
      add_image_mistakes(i);
      add_scales(i);
    }
    // In a model of a few nodes, a swap is more likely the fault of an operator.
    const auto is_named = [](const Node& node) {
      return !node.name.empty() && !node.operands.empty();
    };
    if (std::ranges::count_if(oracle.model().nodes(), is_named) >= 8) add_swaps();
  }

  const std::vector<Mistake>& list() const { return list_; }

 private:
  static constexpr size_t most_inputs = 4;
  static constexpr const char* unfed =
      "The data never reached the model. Check the names under which the inputs are set.";

  void add(size_t input, const std::string& cause, const std::string& state,
           const std::string& advice, const Tensor& fed) {
    if (std::ranges::equal(fed.bytes(), inputs_[input].bytes())) return;
    list_.push_back(
        {cause, fmt::format("{} being {}", quote(ports_[input].name), state), advice, inputs_});
    list_.back().inputs[input] = fed;
  }

  void add_image_mistakes(size_t input) {
    const Tensor& image = inputs_[input];
    const Shape& shape = image.shape();
    if (shape.size() < 3 || image.size() == 0) return;
    const size_t first = shape.size() - 3;
    const size_t last = shape.size() - 1;
    const bool is_channels_last = shape[last] <= 4 && shape[first] > 4;
    const size_t own = is_channels_last ? last : first;
    const size_t other = is_channels_last ? first : last;
    if (shape[own] == 3) {
      add(input, "bgr", "reversed in its channels",
          "One side has RGB and the other BGR, which is what OpenCV reads.",
          transformed(image, [&](Value x) { return slice(x, own, 2, 3, -1); }));
    }
    const std::string advice =
        "One side has the channels last and the other first. Transpose the array, since a reshape "
        "keeps its order, and make it contiguous.";
    const std::string layout = is_channels_last ? "channels-first" : "channels-last";
    add(input, "channels-last", "stored " + layout, advice,
        transformed(image, [&](Value x) { return move_axis(x, own, other); }));
    add(input, "channels-last", "read as if it were " + layout, advice,
        transformed(image, [&](Value x) {
          return move_axis(reshape(x, move_axis(x, own, other).shape()), other, own);
        }));
  }

  void add_scales(size_t input) {
    const Tensor& given = inputs_[input];
    if (!is_float(given.dtype())) {
      const Tensor ones = Tensor::filled(given.type(), 1);
      if (inputs_.size() > 1) {
        add(input, "ones", "all ones", "One side leaves this mask out.", ones);
      }
      return;
    }
    const std::string advice = "One side has pixels from 0 to 255, and the other from 0 to 1.";
    add(input, "scaled-by-255", "multiplied by 255", advice,
        transformed(given, [](Value x) { return x * 255; }));
    add(input, "scaled-by-255", "divided by 255", advice,
        transformed(given, [](Value x) { return x / 255; }));
  }

  void add_swaps() {
    for (size_t second = 1; second < std::min(inputs_.size(), most_inputs); ++second) {
      for (size_t first = 0; first < second; ++first) {
        if (ports_[first].type != ports_[second].type) continue;
        list_.push_back({"swapped",
                         fmt::format("{} and {} being swapped", quote(ports_[first].name),
                                     quote(ports_[second].name)),
                         "Pass the inputs by name, not by position.", inputs_});
        std::swap(list_.back().inputs[first], list_.back().inputs[second]);
      }
    }
  }

  const Run& inputs_;
  Signature ports_;
  std::vector<Mistake> list_;
};

/// The share of a result's error that an answer leaves, at its largest over the outputs. Nothing
/// if that is too much, or if chance could have made them meet.
std::optional<double> unexplained_share(const Oracle& oracle, const Run& result,
                                        const Run& answer) {
  constexpr double largest_share = 0.05;  // leaves room for TF32
  double worst = 0;
  double chance = 1;
  for (size_t output = 0; output < result.size(); ++output) {
    const Tolerance& tolerance = oracle.tolerance(output);
    const std::vector<double> errors = tolerance.errors(result[output]);
    std::vector<double> rests = tolerance.errors(answer[output]);
    int64_t moved = 0;
    for (size_t i = 0; i < rests.size(); ++i) {
      moved +=
          std::abs(rests[i]) > tolerance.limit_for(tolerance.right().at(static_cast<int64_t>(i)))
              ? 1
              : 0;
      rests[i] = rests[i] == errors[i] ? 0 : std::abs(errors[i] - rests[i]);
    }
    const double rest = std::ranges::any_of(rests, [](double x) { return std::isinf(x); })
                            ? std::numeric_limits<double>::infinity()
                            : norm_of(rests);
    if (tolerance.distance(rests).departs() && !(rest <= largest_share * norm_of(errors))) {
      return std::nullopt;
    }
    // A mistake that touches few elements cannot be told from a fault in them.
    if (moved == 0 || 4 * moved < std::ssize(rests) || norm_of(errors) == 0) continue;
    const double share = rest / norm_of(errors);
    worst = std::max(worst, share);
    chance *= std::pow(is_float(tolerance.dtype()) ? std::max(share, 1e-7) : 0.5,
                       static_cast<double>(moved));
  }
  return chance < 1e-4 ? std::optional(worst) : std::nullopt;
}

bool is_blank(const Tensor& tensor) {
  const Tensor flags = reference::cast(tensor, DType::boolean);
  return std::ranges::count(flags.elements<bool>(), true) == 0;
}

Judgement finding_of(const Mistake& mistake, double share, const Run& result) {
  if (std::ranges::all_of(result, is_blank)) {
    return {.verdict = Verdict::inconclusive,
            .cause = "all-zero",
            .summary = "it is all zeros, and the evidence is too thin to say why",
            .evidence = {fmt::format("That is the right answer to {}, and also what an output that "
                                     "was never written holds.",
                                     mistake.description)},
            .next_step = "Check that the inputs are set, and that the model is run."};
  }
  return {
      .verdict = Verdict::different_input,
      .cause = mistake.cause,
      .summary = "it is the right answer to " + mistake.description,
      .evidence = {fmt::format("On that input, the reference leaves {} of the error unexplained.",
                               distance_text(share))},
      .next_step = mistake.advice};
}

}  // namespace

Explanation by_other_inputs(Oracle& oracle, const Departures& departures, const Run& result) {
  const Mistakes mistakes(oracle);
  const std::span<const Mistake> all = mistakes.list();
  const size_t at_once = available_processors();
  const Mistake* best = nullptr;
  double least = 1;
  // A faint input gives nearly the answer to zeros, so only a match within rounding ends the
  // search.
  for (size_t first = 0; first < all.size() && least > 1e-4; first += at_once) {
    std::vector<Experiment> experiments;
    for (const Mistake& mistake : all.subspan(first, std::min(at_once, all.size() - first))) {
      experiments.push_back(
          {mistake.description, [&] { return oracle.answer_to(mistake.inputs); }});
    }
    const std::vector<std::optional<Run>> answers = oracle.results_of(experiments);
    for (size_t i = 0; i < answers.size(); ++i) {
      const std::optional<Run>& answer = answers[i];
      const double share = answer ? unexplained_share(oracle, result, *answer).value_or(1) : 1;
      if (share >= least) continue;
      least = share;
      best = &all[first + i];
    }
  }
  if (best == nullptr) return {};
  Explanation explanation{finding_of(*best, least, result)};
  for (const auto& [output, actual] : departures) explanation.explained.insert(output);
  return explanation;
}

}  // namespace veritune::diagnose
