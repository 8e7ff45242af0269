#include "check/answer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "reference/reference.h"
#include "support/parallel.h"

namespace veritune {
namespace {

using reference::Mode;

/// Right float32 runs lie within a few times the measured noise; a 10-bit mantissa lies a
/// thousand times as far.
constexpr double allowed_noises = 16;

/// One run's error can be small by luck, unless it is spread over many elements. A model whose
/// error is not, and any cheap one, is run this many times.
constexpr size_t most_noisy_runs = 6;
constexpr double many_elements = 32;
constexpr double cheap_work = 2e8;

/// Moves each element by about an ULP.
Tensor jittered(const Tensor& tensor, std::minstd_rand& random) {
  if (tensor.dtype() != DType::float32) return tensor;
  Tensor moved(tensor.type());
  std::ranges::transform(tensor.elements<float>(), moved.elements<float>().begin(), [&](float x) {
    return x * (1 + 0x1p-23F * (static_cast<float>(random() & 2) - 1));
  });
  return moved;
}

/// One right float32 result. Disturbing the inputs and each sum stands for other orders of
/// summation: two sums that agree to the last bit here need not do so in compiled code.
std::vector<Tensor> noisy_run(const Graph& model, const std::vector<Tensor>& inputs, size_t seed) {
  std::minstd_rand random(seed);
  return reference::evaluate(model, inputs, Mode::drifting, [&](const reference::Evaluated& it) {
    return it.node().sums() || it.node().is<Input>() ? jittered(it.result, random) : it.result;
  });
}

bool same_special(float a, float b) {
  return a == b || (std::isnan(a) && std::isnan(b));
}

bool shares_error_widely(const Tensor& wide, const Tensor& noisy) {
  const std::span<double> exact = wide.elements<double>();
  const std::span<float> rounded = noisy.elements<float>();
  double squares = 0;
  double fourths = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    const double square = (exact[i] - rounded[i]) * (exact[i] - rounded[i]);
    squares += square;
    fourths += square * square;
  }
  // For n equal errors, squares^2 / fourths is n.
  return squares * squares > many_elements * fourths;
}

/// The first run is the wide one.
std::shared_ptr<format::ExpectedT> expect(const std::vector<std::vector<Tensor>>& runs,
                                          size_t output) {
  auto expected = std::make_shared<format::ExpectedT>();
  const std::span<double> wide = runs[0][output].elements<double>();
  expected->values.assign(wide.begin(), wide.end());
  std::vector<std::span<float>> noisy;
  for (size_t run = 1; run < runs.size(); ++run) {
    noisy.push_back(runs[run][output].elements<float>());
  }

  for (size_t i = 0; i < wide.size(); ++i) {
    const float value = expected->values[i];
    const auto is_comparable = [&](std::span<float> other) {
      return same_special(other[i], value) || (std::isfinite(other[i]) && std::isfinite(value));
    };
    if (!std::ranges::all_of(noisy, is_comparable)) {
      expected->unjudged.push_back(static_cast<int64_t>(i));
    }
  }
  double noise = 0x1p-24 * norm_of(*expected) + std::numeric_limits<float>::min();
  for (const std::span<float> other : noisy) {
    noise = std::max(noise, distance_from(*expected, other));
  }
  expected->allowance = allowed_noises * noise;
  return expected;
}

}  // namespace

double distance_from(const format::ExpectedT& expected, std::span<const float> actual) {
  ensure(actual.size() == expected.values.size(), "an output has the size of its answer");
  double squares = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (same_special(actual[i], expected.values[i]) ||
        std::ranges::binary_search(expected.unjudged, i)) {
      continue;
    }
    const double gap = double{actual[i]} - expected.values[i];
    squares += std::isnan(gap) ? std::numeric_limits<double>::infinity() : gap * gap;
  }
  return std::sqrt(squares);
}

double norm_of(const format::ExpectedT& expected) {
  double squares = 0;
  for (const double value : expected.values) squares += std::isfinite(value) ? value * value : 0;
  return std::sqrt(squares);
}

std::shared_ptr<format::AnswerT> reference_answer(const Graph& model,
                                                  const std::vector<Tensor>& inputs) {
  double work = 0;
  for (const Node& node : model.nodes()) {
    work += static_cast<double>(element_count(node.shape()) *
                                (element_count(reduced_extents(node)) + 32));
  }
  std::vector<std::vector<Tensor>> runs;
  const auto run_up_to = [&](size_t count) {
    const size_t first = runs.size();
    runs.resize(count);
    parallel_for(count - first, [&](size_t i) {
      runs[first + i] = first + i == 0 ? reference::evaluate(model, inputs, Mode::wide)
                                       : noisy_run(model, inputs, first + i);
    });
  };
  run_up_to(2);
  if (work < cheap_work || !std::ranges::equal(runs[0], runs[1], shares_error_widely)) {
    run_up_to(1 + most_noisy_runs);
  }
  auto answer = std::make_shared<format::AnswerT>();
  for (size_t output = 0; output < model.outputs().size(); ++output) {
    answer->outputs.push_back(expect(runs, output));
  }
  return answer;
}

}  // namespace veritune
