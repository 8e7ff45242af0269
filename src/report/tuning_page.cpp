#include "report/tuning_page.h"

#include <algorithm>
#include <cmath>

#include "report/chart.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace veritune::report {
namespace {

Html outcome_of(const Tuned& tuned) {
  const TuneProgress& progress = tuned.progress;
  std::vector<std::vector<Html>> rows;
  if (const auto& compiled = tuned.compiled) {
    const bool has_passed = compiled->verdict.status == ModelVerdict::Status::passed;
    rows.push_back({"whole model", classed("span", has_passed ? "verdict good" : "verdict warn",
                                           std::string(name_of(compiled->verdict.status))) +
                                       (": " + compiled->verdict.detail)});
    for (const auto& fallback : compiled->artifact->model().fallbacks) {
      rows.push_back(
          {"fallback", fmt::format("{} gave way to {}", fallback->kernel, fallback->replacement)});
    }
  } else {
    rows.push_back(
        {"whole model", classed("span", "verdict warn", "interrupted") + ": it was not compiled"});
  }
  rows.push_back({"kernel time", fmt::format("{:.3f} ms, from {:.3f} ms", progress.latency * 1e3,
                                             progress.initial_latency * 1e3)});
  rows.push_back(
      {"search",
       fmt::format("{} on {} in {:.0f} s, {} rejected", counted(progress.trials, "trial"),
                   counted(progress.tasks, "kernel"), progress.seconds, tuned.rejections.size())});
  rows.push_back({"device", tuned.roofs.device});
  Html list;
  for (const std::vector<Html>& row : rows) {
    list += tagged("tr", tagged("th", row[0]) + tagged("td", row[1]));
  }
  return tagged("table", list);
}

Html progress_chart(const Tuned& tuned) {
  if (tuned.history.empty()) return tagged("p", "No kernel was timed.");
  std::vector<Point> steps;
  for (const auto& [seconds, latency] : tuned.history) {
    if (!steps.empty()) steps.push_back({seconds, steps.back().y});
    steps.push_back({seconds, latency * 1e3});
  }
  const auto [least, most] = std::ranges::minmax(steps, {}, &Point::y);
  Chart chart({"seconds of tuning", 0, steps.back().x},
              {"kernel time, ms", 0.9 * least.y, 1.02 * most.y});
  chart.line(steps, "mark");
  return chart.figure(
      "The kernels' time while tuning",
      "The sum of the best kernels' times. It starts once every first schedule is checked.");
}

Html roofline_chart(const Tuned& tuned) {
  const Roofs& roofs = tuned.roofs;
  std::vector<std::pair<Point, const KernelSpeed*>> dots;
  Axis x{"operations per byte of arguments and result", 1, 100, Axis::Scale::logarithmic};
  double peak = roofs.peaks.floats;
  for (const KernelSpeed& kernel : tuned.kernels) peak = std::max(peak, kernel.peak);
  Axis y{"GFLOPS", std::max(peak / 1e10, 1.0), peak / 0.8e9, Axis::Scale::logarithmic};
  for (const KernelSpeed& kernel : tuned.kernels) {
    if (kernel.operations == 0) continue;
    const Point point{kernel.operations / real(kernel.bytes),
                      kernel.operations / kernel.seconds / 1e9};
    dots.emplace_back(point, &kernel);
    x = {x.title, std::min(x.low, point.x), std::max(x.high, point.x), x.scale};
    y = {y.title, std::min(y.low, point.y), std::max(y.high, point.y), y.scale};
  }
  Chart chart(x, y);
  for (const auto& [bandwidth, classes] :
       {std::pair(roofs.cache, "warn dashed"), std::pair(roofs.memory, "warn")}) {
    if (bandwidth == 0 || peak == 0) continue;
    const double slope = bandwidth / 1e9;
    const double start = std::max(chart.corner().x, chart.corner().y / slope);
    const double ridge = std::max(peak / bandwidth, start);
    chart.line(
        {{start, std::min(start * slope, peak / 1e9)}, {ridge, peak / 1e9}, {1e30, peak / 1e9}},
        classes);
  }
  std::string heights = fmt::format("{:.0f} GFLOPS", roofs.peaks.floats / 1e9);
  if (const double floats = roofs.peaks.floats / 1e9; floats > 0 && peak > roofs.peaks.floats) {
    chart.line({{chart.corner().x, floats}, {1e30, floats}}, "warn");
    heights += fmt::format(" for floats, and {:.0f} for bytes", peak / 1e9);
  }
  for (const auto& [point, kernel] : dots) {
    const double share =
        kernel->seconds * real(kernel->calls) / std::max(tuned.progress.latency, kernel->seconds);
    chart.dot(point, 3 + 14 * std::sqrt(share), "mark",
              fmt::format("{}: {:.1f} GFLOPS, {:.1f}% of the time", kernel->description, point.y,
                          100 * share));
  }
  return chart.figure("Each kernel's speed under the device's roofs",
                      fmt::format("The measured roofs: {}; {:.1f} GB/s through {} MB "
                                  "(solid), and {:.1f} GB/s through {} MB (dashed). A dot grows "
                                  "with its share of the time. Kernels with no sums are left out.",
                                  heights, roofs.memory / 1e9, Roofs::memory_bytes >> 20,
                                  roofs.cache / 1e9, Roofs::cache_bytes >> 20));
}

Html table_of_kernels(std::vector<KernelSpeed> kernels) {
  std::ranges::sort(kernels, std::greater(),
                    [](const KernelSpeed& it) { return it.seconds * real(it.calls); });
  std::vector<std::vector<Html>> rows;
  for (const KernelSpeed& it : kernels) {
    const double speed = it.operations / it.seconds;
    rows.push_back({it.description, std::to_string(it.calls),
                    fmt::format("{:.3f}", it.seconds * real(it.calls) * 1e3),
                    fmt::format("{:.1f}", speed / 1e9),
                    it.peak > 0 ? fmt::format("{:.0f}%", 100 * speed / it.peak) : "?",
                    classed("span", "soft", it.schedule)});
  }
  return table({"kernel", ">calls", ">ms", ">GFLOPS", ">of peak", "schedule"}, rows);
}

Html table_of_rejections(const Tuned& tuned) {
  if (tuned.rejections.empty()) {
    return tagged("p", "None: every schedule that was tried gave the right result.");
  }
  std::vector<std::vector<Html>> rows;
  for (const auto& [kernel, schedule, verdict] : tuned.rejections) {
    rows.push_back({describe(kernel), classed("span", "soft", to_string(schedule)),
                    classed("span", "verdict bad", verdict.outcome), verdict.detail});
  }
  Html folders;
  for (const std::filesystem::path& folder : tuned.reproducers) {
    folders += tagged("li", folder.string());
  }
  return table({"kernel", "schedule", "verdict", "detail"}, rows) +
         (tuned.reproducers.empty() ? Html() : tagged("h3", "Reproducers") + tagged("ul", folders));
}

}  // namespace

std::string page_of(const Tuned& tuned, const std::string& model_name) {
  const std::string title = "Tuning of " + model_name;
  return page(title, tagged("h1", title) + outcome_of(tuned) + tagged("h2", "Progress") +
                         progress_chart(tuned) + tagged("h2", "Roofline") + roofline_chart(tuned) +
                         tagged("h2", "Rejected kernels") + table_of_rejections(tuned) +
                         tagged("h2", "Kernels") + table_of_kernels(tuned.kernels));
}

}  // namespace veritune::report
