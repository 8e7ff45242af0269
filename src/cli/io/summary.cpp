#include "cli/io/summary.h"

#include <algorithm>

#include "cli/io/outputs.h"
#include "session/shipping.h"
#include "support/text.h"

namespace veritune::cli {
namespace {

Artifacts artifacts_of(const std::vector<Compiled>& parts) {
  Artifacts artifacts;
  for (const Compiled& part : parts) artifacts.push_back(part.artifact);
  return artifacts;
}

/// A session has made it absolute.
std::string shortened(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::filesystem::path own = path.lexically_relative(std::filesystem::current_path(ignored));
  return own.empty() || *own.begin() == ".." ? path : own;
}

}  // namespace

void add_provenance(const std::vector<Compiled>& parts, Report& report) {
  std::vector<std::filesystem::path> reproducers;
  for (const Compiled& part : parts) {
    std::ranges::copy(part.reproducers, std::back_inserter(reproducers));
  }
  report.json["device"] = device_of(principal_of(artifacts_of(parts)));
  report.json["fallbacks"] = fallbacks_of(artifacts_of(parts));
  add_reproducers(reproducers, report);
}

void finish_compiling(const Arguments& arguments, const CompileOptions& options,
                      const std::vector<Compiled>& parts, Report& report) {
  size_t kernels = 0;
  size_t variants = 0;
  std::vector<ModelVerdict> verdicts;
  for (const Compiled& part : parts) {
    kernels += part.artifact->model().kernels.size();
    variants += part.artifact->model().path.empty() ? 1 : 0;
    if (!part.artifact->model().outputs.empty()) verdicts.push_back(part.verdict);
  }
  const std::string& accelerator = principal_of(artifacts_of(parts)).accelerator;
  report.json["kernels"] = kernels;
  report.json["variants"] = variants;
  report.json["check"] = to_json(worst_of(verdicts));
  report.text +=
      fmt::format("{} checked{}{}\n{}", counted(kernels, "kernel"),
                  variants > 1 ? fmt::format(" in {} variants", variants) : "",
                  accelerator.empty() ? "" : " for " + accelerator, to_text(worst_of(verdicts)));
  add_provenance(parts, report);
  if (arguments.output.empty()) return;
  save_artifacts(arguments.output, shipped(artifacts_of(parts), options));
  if (const std::optional<Platform>& platform = options.platform) {
    report.json["triple"] = triple_of(*platform);
    report.json["isa"] = traits_of(platform->isa).name;
    report.text += fmt::format(
        "that was this machine's code for the same schedules; the {} code for {} tests itself when "
        "it is first loaded\n",
        traits_of(platform->isa).name, triple_of(*platform));
  }
  add_written("output", arguments.output, report);
}

void add_reproducers(const std::vector<std::filesystem::path>& folders, Report& report) {
  Json& list = report.json["reproducers"] = Json::array();
  for (const std::filesystem::path& folder : folders) list.push_back(shortened(folder));
  if (folders.empty()) return;
  report.text += fmt::format("{} in {}\n", counted(folders.size(), "reproducer"),
                             shortened(folders[0].parent_path()));
}

std::string schedule_of(const format::ModelT& model, const format::KernelT& kernel) {
  return (format::has_fallen_back(model, kernel) ? "on the CPU: " : "") + kernel.schedule;
}

Json fallbacks_of(const Artifacts& artifacts) {
  Json list = Json::array();
  for (const auto& artifact : artifacts) {
    for (const auto& fallback : artifact->model().fallbacks) {
      list.push_back({{"kernel", fallback->kernel},
                      {"reason", fallback->reason},
                      {"replacement", fallback->replacement}});
    }
  }
  return list;
}

ModelVerdict worst_of(const std::vector<ModelVerdict>& verdicts) {
  if (verdicts.empty()) return {.detail = "it computes nothing"};
  return std::ranges::max(verdicts, {}, [](const ModelVerdict& verdict) {
    return std::pair(verdict.status, verdict.allowed > 0 ? verdict.error / verdict.allowed : 0);
  });
}

const format::ModelT& principal_of(const Artifacts& artifacts) {
  const auto found =
      std::ranges::find_if(artifacts, [](const auto& it) { return !it->model().outputs.empty(); });
  return (found != artifacts.end() ? *found : artifacts.at(0))->model();
}

Json to_json(const ModelVerdict& verdict) {
  return {{"status", name_of(verdict.status)},
          {"error", verdict.error},
          {"allowed", verdict.allowed},
          {"detail", verdict.detail}};
}

std::string to_text(const ModelVerdict& verdict) {
  return fmt::format("whole model {}: {}\n", name_of(verdict.status), verdict.detail);
}

}  // namespace veritune::cli
