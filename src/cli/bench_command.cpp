#include <algorithm>
#include <numeric>

#include "cli/common.h"
#include "runtime/module.h"
#include "support/clock.h"
#include "support/statistics.h"

namespace veritune::cli {
namespace {

struct Measurement {
  std::vector<double> latencies;
  std::vector<std::vector<double>> steps;  ///< by step, then by run
};

Measurement measure(const Module& module, const NamedTensors& inputs, double seconds) {
  constexpr size_t least_runs = 5;
  constexpr size_t most_runs = 20'000;
  for (int warm_up = 0; warm_up < 3; ++warm_up) module.run(inputs);
  Measurement measurement;
  measurement.steps.resize(module.artifact().model().steps.size());
  // Waiting for each step would add to an accelerator's latency, so those are timed apart.
  const bool is_offloaded = !module.artifact().model().accelerator.empty();
  std::vector<double> steps;
  const Stopwatch total;
  for (size_t runs = 0; runs < least_runs || (total.seconds() < seconds && runs < most_runs);
       ++runs) {
    const Stopwatch one;
    module.run(inputs, is_offloaded ? nullptr : &steps);
    measurement.latencies.push_back(one.seconds());
    if (is_offloaded) module.run(inputs, &steps);
    for (size_t step = 0; step < steps.size(); ++step) {
      measurement.steps[step].push_back(steps[step]);
    }
  }
  return measurement;
}

}  // namespace

Report bench_command(const Arguments& arguments) {
  const double duration = parse_seconds(arguments.duration);
  const std::optional<NamedTensors> given = read_inputs(arguments, declared_inputs(arguments));
  Report report;
  const auto loaded = load_or_compile(arguments, given, report);
  const Module& module = *loaded;
  const Measurement measurement =
      measure(module, given ? *given : generated_inputs_by_name(module.inputs()), duration);

  const format::ModelT& model = module.artifact().model();
  std::vector<double> seconds(model.kernels.size());
  std::vector<int> calls(model.kernels.size());
  for (size_t step = 0; step < model.steps.size(); ++step) {
    seconds[model.steps[step]->kernel] += median(measurement.steps[step]);
    ++calls[model.steps[step]->kernel];
  }
  const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  const double latency = median(measurement.latencies);
  const double fastest = std::ranges::min(measurement.latencies);

  report.json.update({{"latency_ms", latency * 1e3},
                      {"fastest_ms", fastest * 1e3},
                      {"runs", measurement.latencies.size()},
                      {"threads", module.threads()}});
  std::vector<std::vector<std::string>> rows{
      {"kernel", ">calls", ">ms", ">share", ">GFLOPS", "schedule"}};
  for (size_t i = 0; i < model.kernels.size(); ++i) {
    const format::KernelT& kernel = *model.kernels[i];
    const double gflops = kernel.operations * calls[i] / seconds[i] / 1e9;
    report.json["kernels"].push_back({{"kernel", kernel.description},
                                      {"calls", calls[i]},
                                      {"ms", seconds[i] * 1e3},
                                      {"gflops", gflops},
                                      {"schedule", kernel.schedule}});
    rows.push_back({kernel.description, std::to_string(calls[i]),
                    fmt::format("{:.3f}", seconds[i] * 1e3),
                    fmt::format("{:.1f}%", 100 * seconds[i] / total), fmt::format("{:.1f}", gflops),
                    schedule_of(model, kernel)});
  }
  report.text += table(rows) +
                 fmt::format("\nlatency {:.3f} ms (median of {} runs on {}; fastest {:.3f} ms)\n",
                             latency * 1e3, measurement.latencies.size(),
                             model.accelerator.empty() ? fmt::format("{} threads", module.threads())
                                                       : model.accelerator,
                             fastest * 1e3);
  return report;
}

}  // namespace veritune::cli
