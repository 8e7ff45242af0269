#include "check/model/answer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <set>
#include <utility>

#include "check/model/inputs.h"
#include "check/model/limited_runs.h"
#include "check/model/noise.h"
#include "check/model/poles.h"
#include "check/model/slices.h"
#include "reference/elementwise.h"
#include "support/os/parallel.h"
#include "support/statistics.h"

namespace veritune {
namespace {

using Run = std::vector<Tensor>;

/// Right float32 runs lie within a few times the measured noise; a 10-bit mantissa lies a
/// thousand times as far.
constexpr double allowed_noises = 16;
constexpr double allowed_shakes = 2;

/// One run's error can be small by luck, unless it is spread over many elements. A model whose
/// error is not, and any cheap one, is run this many times.
constexpr size_t most_noisy_runs = 6;
constexpr double many_elements = 32;

/// The errors of two terms cancel in every other run, which hides how near a pole they lead.
constexpr size_t runs_near_a_pole = 18;

bool shares_error_widely(const Tensor& wide, const Tensor& noisy) {
  double squares = 0;
  double fourths = 0;
  for (const double gap : gaps_between(reference::cast(wide, noisy.dtype()), noisy)) {
    squares += gap * gap;
    fourths += gap * gap * gap * gap;
  }
  // For n equal errors, squares^2 / fourths is n.
  return squares * squares > many_elements * fourths;
}

/// Relative to an output's norm. A 16-bit float anywhere can round the other way in any run.
double least_noise(const Graph& model) {
  double noise = 0x1p-53;
  for (const Graph* graph : graphs_in(model)) {
    for (ValueId value = 0; value < graph->size(); ++value) {
      const Node& node = (*graph)[value];
      if (!node.applies(ScalarOp::cast) || graph->is_constant(value)) continue;
      if (node.type.dtype == DType::float16) noise = std::max(noise, 0x1p-13);
      if (node.type.dtype == DType::bfloat16) noise = std::max(noise, 0x1p-10);
    }
  }
  return noise;
}

struct Runs {
  Run wide;
  std::vector<Run> noisy;
  std::vector<Run> shaken;
};

std::shared_ptr<format::ExpectedT> expect(const Graph& model, const Runs& runs, size_t output,
                                          double least) {
  const TensorType& type = model[model.outputs()[output].value].type;
  const Tensor right = reference::cast(runs.wide[output], type.dtype);
  auto expected = std::make_shared<format::ExpectedT>();
  expected->bytes = format::to_vector(right.bytes());

  std::vector<std::vector<double>> gaps;  // of the noisy runs, and then of the shaken ones
  for (const std::vector<Run>* others : {&runs.noisy, &runs.shaken}) {
    for (const Run& run : *others) gaps.push_back(gaps_between(right, run[output]));
  }
  // The floats that some right run takes infinitely far, and the integers that one changes.
  const bool has_floats = is_float(type.dtype);
  for (int64_t i = 0; i < right.size(); ++i) {
    const auto decides = [&](const auto& it) { return has_floats ? std::isinf(it[i]) : it[i] > 0; };
    if (std::ranges::any_of(gaps, decides)) expected->unjudged.push_back(i);
  }
  double noise = 0;
  for (size_t run = 0; run < gaps.size(); ++run) {
    // The huge errors of floats that are not judged must not excuse the others.
    for (const int64_t i : expected->unjudged) gaps[run][i] = has_floats ? 0 : gaps[run][i];
    const bool is_noise = has_floats && run < runs.noisy.size();
    noise =
        std::max(noise, (is_noise ? 1 : allowed_shakes / allowed_noises) * distance_of(gaps[run]));
  }
  if (has_floats) {
    noise = std::max(noise, std::max(least, type.dtype == DType::float64 ? 0 : 0x1p-24) *
                                norm_of(*expected, type));
  } else if (expected->unjudged.size() < 4) {
    noise = 0;  // the few that can flip are known, and the rest must be exact
  }

  expected->allowance = allowed_noises * (noise + std::numeric_limits<float>::min());
  return expected;
}

/// A sum spreads one element's infinity over all that follows. Judging hardly anything would let
/// wrong code through, so such an output is judged as if no pole were near.
std::shared_ptr<format::ExpectedT> expect_near_poles(const Graph& model, const Runs& runs,
                                                     const std::vector<Run>& on_poles,
                                                     size_t output, double least) {
  if (!on_poles.empty()) {
    Runs all = runs;
    all.noisy.insert(all.noisy.end(), on_poles.begin(), on_poles.end());
    std::shared_ptr<format::ExpectedT> expected = expect(model, all, output, least);
    if (2 * std::ssize(expected->unjudged) <= runs.wide[output].size()) return expected;
  }
  return expect(model, runs, output, least);
}

std::shared_ptr<format::AnswerT> answer_to(const Graph& model, const LimitedRuns& runner) {
  Runs runs;
  std::vector<Run> on_poles;
  std::set<const Graph*> reached{&model};
  const auto note_reached = [&](const reference::Evaluated& it) {
    reached.insert(&it.graph);
    return it.result;
  };
  const auto add_runs = [&](std::vector<Run>& list, size_t first, size_t end, auto disturbance) {
    std::vector<std::optional<Run>> made(end - first);
    const size_t wide = first == 1 ? 1 : 0;
    parallel_for(wide + made.size(), [&](size_t i) {
      if (i < wide) runs.wide = runner.wide(note_reached);
      if (i >= wide) made[i - wide] = runner.disturbed(disturbance(first + i - wide));
    });
    for (const std::optional<Run>& run : made) {
      if (run) list.push_back(*run);
    }
  };
  const bool is_cheap = is_cheap_to_evaluate(model);
  const auto jittered = [&](size_t seed) { return jitter(model, seed); };
  add_runs(runs.noisy, 1, 2, jittered);
  if (is_cheap || runs.noisy.empty() ||
      !std::ranges::equal(runs.wide, runs.noisy[0], shares_error_widely)) {
    // An operand near a pole leaves the error to a few elements, and so leads here.
    Poles poles(model, runner);
    const auto attracted = [&](size_t seed) {
      return poles.attracting(jittered(seed), allowed_noises);
    };
    add_runs(on_poles, 2, 1 + most_noisy_runs, attracted);
    if (poles.was_reached()) {
      add_runs(on_poles, 1 + most_noisy_runs, 1 + runs_near_a_pole, attracted);
      add_runs(runs.noisy, 2, 1 + most_noisy_runs, jittered);
    } else {
      std::ranges::copy(std::exchange(on_poles, {}), std::back_inserter(runs.noisy));
    }
  }
  if (can_jump(model)) add_runs(runs.shaken, 0, is_cheap ? 8 : 2, shake);
  auto answer = std::make_shared<format::AnswerT>();
  answer->may_not_end = runner.may_not_end();
  answer->unreached = std::ranges::count_if(
      graphs_in(model), [&](const Graph* graph) { return !reached.contains(graph); });
  const std::vector<bool> is_noisy = noisy_values(model);
  const double least = least_noise(model);
  for (const auto& [name, value] : model.outputs()) {
    answer->outputs.push_back(
        expect_near_poles(model, runs, on_poles, answer->outputs.size(), least));
    answer->outputs.back()->is_exact = !is_noisy[value] || element_count(model[value].shape()) == 0;
  }
  return answer;
}

}  // namespace

double norm_of(const format::ExpectedT& expected, const TensorType& type) {
  const Tensor values = reference::cast(values_of(expected, type), DType::float64);
  std::vector<double> elements(values.elements<double>().begin(), values.elements<double>().end());
  for (const int64_t position : expected.unjudged) elements.at(position) = 0;
  return norm_of(elements);
}

std::shared_ptr<format::AnswerT> reference_answer(const Graph& model, const Run& inputs) {
  auto answer = answer_to(model, LimitedRuns(model, inputs, true));
  answer->ranges = ranges_to_try(model).front();
  return answer;
}

std::shared_ptr<format::AnswerT> reference_answer(const Graph& whole) {
  const Graph model = with_sliced_weights(whole);
  auto answer = std::make_shared<format::AnswerT>();
  for (const Ranges& ranges : ranges_to_try(model)) {
    try {
      const Run inputs = generated_inputs(input_signature(model), ranges);
      answer = answer_to(model, LimitedRuns(model, inputs, false));
    } catch (const InputError& refusal) {
      answer->refusal = refusal.what();
    }
    answer->ranges = ranges;
    if (answer->refusal.empty()) break;
  }
  return answer;
}

}  // namespace veritune
