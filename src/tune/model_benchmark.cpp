#include "tune/model_benchmark.h"

#include <algorithm>
#include <array>

#include "compile/plan/assemble.h"
#include "runtime/format/stored_answer.h"
#include "support/clock.h"
#include "support/statistics.h"

namespace veritune {
namespace {

constexpr size_t least_rounds = 5;
constexpr size_t most_rounds = 200;

using Runs = std::vector<std::vector<StepTime>>;

KernelTimes kernel_times_of(const format::ModelT& model, const Runs& runs) {
  const std::vector<StepTime> totals = kernel_totals(model, runs);
  KernelTimes times;
  for (size_t i = 0; i < totals.size(); ++i) {
    times[digest_of(kernel_of(*model.kernels[i]))] =
        totals[i].seconds / static_cast<double>(std::max<int64_t>(totals[i].launches, 1));
  }
  return times;
}

}  // namespace

std::optional<ModelBenchmark> benchmark_models(const std::shared_ptr<const Artifact>& before,
                                               const std::shared_ptr<const Artifact>& after,
                                               Executor& executor, double seconds) {
  const format::AnswerT& answer = *after->model().answer;
  if (!after->model().accelerator.empty() || !answer.refusal.empty() || answer.may_not_end ||
      !after->model().lengths.empty()) {
    return std::nullopt;
  }
  const std::array modules{executor.open(before), executor.open(after)};
  const std::vector<Tensor> inputs = generated_inputs(modules[0]->inputs(), answer.ranges);
  std::array<Runs, 2> runs;
  std::vector<double> ratios;
  const Stopwatch all;
  while (ratios.size() < least_rounds || (all.seconds() < seconds && ratios.size() < most_rounds)) {
    std::array<double, 2> totals{};
    for (const size_t side : {ratios.size() % 2, 1 - ratios.size() % 2}) {
      // The first run takes the caches back from the other side.
      modules.at(side)->run_in_order(inputs);
      modules.at(side)->run_in_order(inputs, &runs.at(side).emplace_back());
      totals.at(side) = total_seconds(runs.at(side).back());
    }
    ratios.push_back(totals[1] / totals[0]);
    if (ratios.size() < least_rounds && all.seconds() > 2 * seconds) return std::nullopt;
  }
  return ModelBenchmark{kernel_times_of(before->model(), runs[0]),
                        kernel_times_of(after->model(), runs[1]), median(ratios)};
}

}  // namespace veritune
