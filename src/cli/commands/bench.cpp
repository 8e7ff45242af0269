#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/io/options.h"
#include "cli/io/subject.h"
#include "cli/io/summary.h"
#include "cli/io/table.h"
#include "compile/context/devices.h"
#include "compile/plan/assemble.h"
#include "support/clock.h"
#include "support/statistics.h"

namespace veritune::cli {
namespace {

struct Measurement {
  std::vector<double> latencies;
  std::vector<std::vector<Session::Timing>> runs;
};

double seconds_in_steps(const std::vector<Session::Timing>& parts) {
  double seconds = 0;
  for (const Session::Timing& part : parts) seconds += total_seconds(part.steps);
  return seconds;
}

Measurement measure(Session& session, const NamedTensors& inputs, double seconds) {
  constexpr size_t least_runs = 5;
  constexpr size_t most_runs = 20'000;
  for (int warm_up = 0; warm_up < 3; ++warm_up) session.run(inputs);
  Measurement measurement;
  // Waiting for each step would add to an accelerator's latency, so those are timed apart.
  // On another device only the steps count, since the rest is the connection's.
  const bool is_local = session.options().address().is_local();
  const bool is_offloaded = is_local && !principal_of(session.artifacts()).accelerator.empty();
  const Stopwatch total;
  for (size_t runs = 0; runs < least_runs || (total.seconds() < seconds && runs < most_runs);
       ++runs) {
    std::vector<Session::Timing>& parts = measurement.runs.emplace_back();
    const Stopwatch one;
    session.run(inputs, is_offloaded ? nullptr : &parts);
    measurement.latencies.push_back(is_local ? one.seconds() : seconds_in_steps(parts));
    if (is_offloaded) session.run(inputs, &parts);
  }
  return measurement;
}

struct KernelTime {
  const format::ModelT* model;
  const format::KernelT* kernel;
  int64_t calls = 0;
  double seconds = 0;
};

std::vector<KernelTime> kernel_times(const Measurement& measurement) {
  std::vector<KernelTime> times;
  for (size_t part = 0; part < measurement.runs[0].size(); ++part) {
    const format::ModelT& model = measurement.runs[0][part].module->model();
    std::vector<std::vector<StepTime>> runs;
    for (const auto& run : measurement.runs) runs.push_back(run.at(part).steps);
    for (size_t i = 0; const auto [calls, seconds] : kernel_totals(model, runs)) {
      if (calls > 0) times.push_back({&model, model.kernels[i].get(), calls, seconds});
      ++i;
    }
  }
  return times;
}

NamedTensors inputs_for(const Session& session) {
  const auto artifact = session.artifacts().at(0);
  if (const std::string& refusal = artifact->model().answer->refusal; !refusal.empty()) {
    throw InputError("the model takes none of the generated inputs ({}); give it --inputs",
                     refusal);
  }
  return generated_inputs_by_name(artifact->model());
}

}  // namespace

Report bench_command(const Arguments& arguments) {
  const double duration = parse_seconds(arguments.duration);
  const auto [session, given] = open_runnable(arguments);
  const Measurement measurement =
      measure(*session, given ? *given : inputs_for(*session), duration);
  const std::vector<KernelTime> times = kernel_times(measurement);
  double total = 0;
  for (const KernelTime& time : times) total += time.seconds;
  const double latency = median(measurement.latencies);
  const double fastest = std::ranges::min(measurement.latencies);

  const std::string& accelerator = principal_of(session->artifacts()).accelerator;
  CompileOptions device = compile_options(arguments);
  device.threads = session->threads();
  device.target = format::target_of(principal_of(session->artifacts()));
  device.device =
      to_string(device.address().with(accelerator.empty() ? default_device : accelerator));
  const Peaks peaks = measure_peaks(device);

  Report report;
  add_provenance(session->compiled(), report);
  report.json.update({{"latency_ms", latency * 1e3},
                      {"fastest_ms", fastest * 1e3},
                      {"runs", measurement.latencies.size()},
                      {"threads", session->threads()},
                      {"peak_gflops", peaks.floats / 1e9},
                      {"kernels", Json::array()}});
  std::vector<std::vector<std::string>> rows{
      {"kernel", ">calls", ">ms", ">share", ">GFLOPS", ">of peak", ">tasks", "schedule"}};
  for (const auto& [model, kernel, calls, seconds] : times) {
    const double gflops = kernel->operations * static_cast<double>(calls) / seconds / 1e9;
    const double peak = peaks.of(kernel_of(*kernel)) / 1e9;
    const bool is_open = !kernel->code->covering.empty();
    const int64_t tasks = kernel->code->tasks;
    report.json["kernels"].push_back({{"kernel", kernel->description},
                                      {"calls", calls},
                                      {"ms", seconds * 1e3},
                                      {"gflops", gflops},
                                      {"peak_gflops", peak > 0 ? Json(peak) : Json()},
                                      {"tasks", is_open ? Json() : Json(tasks)},
                                      {"schedule", kernel->schedule}});
    rows.push_back({kernel->description, std::to_string(calls),
                    fmt::format("{:.3f}", seconds * 1e3),
                    fmt::format("{:.1f}%", 100 * seconds / total),
                    is_open ? "?" : fmt::format("{:.1f}", gflops),
                    is_open || peak <= 0 ? "?" : fmt::format("{:.0f}%", 100 * gflops / peak),
                    is_open ? "?" : std::to_string(tasks), schedule_of(*model, *kernel)});
  }
  report.text +=
      table(rows) +
      fmt::format("\nlatency {:.3f} ms (median of {} runs on {}; fastest {:.3f} ms)\n",
                  latency * 1e3, measurement.latencies.size(),
                  accelerator.empty() ? fmt::format("{} threads", session->threads()) : accelerator,
                  fastest * 1e3);
  return report;
}

}  // namespace veritune::cli
