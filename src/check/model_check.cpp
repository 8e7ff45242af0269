#include "check/model_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "reference/reference.h"
#include "support/arithmetic.h"
#include "support/parallel.h"
#include "support/text.h"

namespace veritune {
namespace {

using reference::Mode;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double unit_roundoff = 0x1p-24;

/// Right float32 runs lie within a few times the measured noise; a 10-bit mantissa lies a
/// thousand times as far.
constexpr double allowed_noises = 16;

/// One run's error in one element can be small by luck, so the noise is taken from this many.
constexpr int64_t noise_samples = 6;

/// A result counts as depending on its input if another input moves it this many allowances.
constexpr double least_sensitivity = 10;

std::vector<Tensor> from_recipe(const Signature& inputs, probe::Recipe recipe) {
  std::vector<Tensor> tensors;
  for (const Port& port : inputs) {
    const Tensor& tensor = tensors.emplace_back(port.type);
    recipe.seed += uint64_t{1} << 40;
    probe::generate(recipe, tensor.size(), probe::Packing::none(tensor.size()),
                    tensor.elements<float>());
  }
  return tensors;
}

/// Moves each element by an ULP, which makes every later rounding fall differently.
std::vector<Tensor> jittered(const std::vector<Tensor>& inputs, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Tensor> moved;
  for (const Tensor& input : inputs) {
    std::ranges::transform(
        input.elements<float>(), moved.emplace_back(input.type()).elements<float>().begin(),
        [&](float x) { return x * (random() % 2 == 0 ? 1 + 0x1p-23F : 1 - 0x1p-23F); });
  }
  return moved;
}

bool same_special(float a, float b) {
  return a == b || (std::isnan(a) && std::isnan(b));
}

/// The L2 distance over the judged elements; infinite if they differ in a NaN or an infinity.
double distance(std::span<const float> actual, std::span<const float> expected,
                const std::vector<int64_t>& unjudged) {
  double squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (same_special(actual[i], expected[i]) || std::ranges::binary_search(unjudged, i)) continue;
    const double gap = double{actual[i]} - expected[i];
    squares += std::isnan(gap) ? infinity : gap * gap;
  }
  return std::sqrt(squares);
}

double norm_of(std::span<const float> values) {
  double squares = 0;
  for (const double value : values) squares += std::isfinite(value) ? value * value : 0;
  return std::sqrt(squares);
}

std::shared_ptr<format::ExpectedT> expect(const std::vector<std::vector<Tensor>>& runs,
                                          size_t output, double longest_sum) {
  auto expected = std::make_shared<format::ExpectedT>();
  const std::span<double> wide = runs[0][output].elements<double>();
  expected->values.assign(wide.begin(), wide.end());
  std::vector<std::span<float>> typed;
  for (size_t run = 1; run < runs.size(); ++run)
    typed.push_back(runs[run][output].elements<float>());

  for (size_t i = 0; i < wide.size(); ++i) {
    const float value = expected->values[i];
    const auto is_comparable = [&](std::span<float> other) {
      return same_special(other[i], value) || (std::isfinite(other[i]) && std::isfinite(value));
    };
    if (!std::ranges::all_of(typed, is_comparable))
      expected->unjudged.push_back(static_cast<int64_t>(i));
  }
  double noise = 0;
  for (const std::span<float> other : typed) {
    noise = std::max(noise, distance(other, expected->values, expected->unjudged));
  }
  // The reference adds in blocks. Adding term by term is as right, and drifts further.
  const double drift = unit_roundoff * (4 + 2 * std::sqrt(longest_sum)) * norm_of(expected->values);
  expected->allowance = allowed_noises * noise + drift + std::numeric_limits<float>::min();
  return expected;
}

std::shared_ptr<protocol::TensorsT> to_message(const std::vector<Tensor>& tensors) {
  auto message = std::make_shared<protocol::TensorsT>();
  for (const Tensor& tensor : tensors) message->tensors.push_back(protocol::values_of(tensor));
  return message;
}

/// The first run is on the answer's inputs, the second on others, and the third on the first again.
ModelVerdict judge(const format::ModelT& model, const format::AnswerT& answer,
                   const std::vector<std::shared_ptr<protocol::TensorsT>>& runs) {
  ModelVerdict verdict;
  double worst = -1;
  std::vector<std::string> insensitive;
  for (size_t output = 0; output < answer.outputs.size(); ++output) {
    const format::ExpectedT& expected = *answer.outputs[output];
    const std::string name = quote(model.outputs.at(output)->name);
    const auto distance_of = [&](size_t run) {
      return distance(runs.at(run)->tensors.at(output)->values, expected.values, expected.unjudged);
    };
    const double error = std::max(distance_of(0), distance_of(2));
    if (error / expected.allowance > worst) {
      worst = error / expected.allowance;
      const double norm = std::max(norm_of(expected.values), expected.allowance);
      verdict.error = error / norm;
      verdict.allowed = expected.allowance / norm;
      verdict.detail =
          fmt::format("output {} is {:.1e} from the reference; rounding explains {:.1e}", name,
                      verdict.error, verdict.allowed);
    }
    const bool has_numbers = norm_of(expected.values) > 0;
    if (!has_numbers || distance_of(1) < least_sensitivity * expected.allowance)
      insensitive.push_back(name);
  }
  if (worst > 1) {
    verdict.status = ModelVerdict::Status::failed;
  } else if (!insensitive.empty()) {
    verdict.status = ModelVerdict::Status::inconclusive;
    verdict.detail =
        fmt::format("the inputs hardly affect {}, so agreeing with the reference shows little",
                    join(insensitive));
  }
  return verdict;
}

}  // namespace

std::vector<Tensor> generated_inputs(const Signature& inputs) {
  return from_recipe(inputs, {1, -(1 << 22), 1 << 22, -21});
}

std::shared_ptr<format::AnswerT> reference_answer(const Graph& model,
                                                  const std::vector<Tensor>& inputs) {
  double work = 0;
  int64_t longest_sum = 1;
  for (const Node& node : model.nodes()) {
    const int64_t terms = element_count(reduced_extents(node));
    work += static_cast<double>(element_count(node.shape()) * (terms + 32));
    longest_sum = std::max(longest_sum, terms);
  }
  // Many elements give many samples in one run, unless one of them dominates; a cheap model is
  // run several times all the same.
  int64_t typed_runs = work < 2e8 ? noise_samples : 1;
  for (const Output& output : model.outputs()) {
    typed_runs =
        std::max(typed_runs, ceil_div(noise_samples, element_count(model[output.value].shape())));
  }
  std::vector<std::vector<Tensor>> runs(1 + typed_runs);
  parallel_for(runs.size(), [&](size_t run) {
    runs[run] = reference::evaluate(model, run < 2 ? inputs : jittered(inputs, run),
                                    run == 0 ? Mode::wide : Mode::typed);
  });
  auto answer = std::make_shared<format::AnswerT>();
  for (size_t output = 0; output < model.outputs().size(); ++output) {
    answer->outputs.push_back(expect(runs, output, static_cast<double>(longest_sum)));
  }
  return answer;
}

std::string_view name_of(ModelVerdict::Status status) {
  constexpr std::array<std::string_view, 3> names{"passed", "inconclusive", "failed"};
  return names[static_cast<size_t>(status)];
}

ModelVerdict check_model(Agent& agent, const Artifact& artifact, const std::vector<Tensor>& inputs,
                         const format::AnswerT& answer) {
  const format::ModelT& model = artifact.model();
  const auto given = to_message(inputs);
  const auto others =
      to_message(from_recipe(format::to_signature(model.inputs), {2, 1, 1 << 22, -21}));
  double seconds = 60;
  for (const auto& step : model.steps) seconds += model.kernels.at(step->kernel)->operations / 1e7;
  protocol::RunModelT request;
  request.runs = {given, others, given};
  try {
    const protocol::ReplyT reply = agent.run_model(std::move(request), artifact.bytes(), seconds);
    if (reply.fault != protocol::Fault::none) throw DeviceError("veritune-agent: {}", reply.detail);
    return judge(model, answer, reply.runs);
  } catch (const AgentLost& lost) {
    if (lost.cause() == AgentLost::Cause::killed) throw;
    return {ModelVerdict::Status::failed, infinity, 0, lost.what()};
  }
}

}  // namespace veritune
