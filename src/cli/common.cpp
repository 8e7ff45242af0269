#include "cli/common.h"

#include <algorithm>

#include "cli/interruption.h"
#include "codegen/codegen.h"
#include "codegen/source.h"
#include "compile/shipping.h"
#include "compile/venue.h"
#include "graph/text.h"
#include "loop/serialize.h"
#include "records/store.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"
#include "support/this_process.h"

namespace veritune::cli {
namespace {

namespace fs = std::filesystem;

Artifacts artifacts_of(const std::vector<Compiled>& parts) {
  Artifacts artifacts;
  for (const Compiled& part : parts) artifacts.push_back(part.artifact);
  return artifacts;
}

fs::path resolved(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

void require_writable(const Arguments& arguments, const std::string& output,
                      const std::string& extension, std::string_view signature) {
  if (output.empty()) return;
  require_replaceable(output);
  for (const fs::path& read : files_read(arguments)) {
    if (resolved(read) == resolved(output)) {
      throw InputError("the output would replace {}, which this command reads",
                       quote(read.string()));
    }
  }
  if (!output.ends_with(extension) && fs::exists(output) && !fs::is_empty(output) &&
      !file_starts_with(output, signature)) {
    throw InputError("{} exists and is not a {} file; remove it first to replace it", quote(output),
                     extension);
  }
}

void add_dumps(CompileOptions& options, const fs::path& folder) {
  create_folder(folder);
  options.after_pass = [folder, count = 0](std::string_view pass, const Graph& graph) mutable {
    replace_file(folder / fmt::format("{:02}-{}.txt", ++count, pass),
                 as_bytes(print_graph(graph, Weights::elided)));
  };
  options.after_lowering = [folder,
                            platform = options.platform ? *options.platform
                                                        : Venue(options).processor().platform(),
                            api = options.api()](const Kernel& kernel, const Schedule& schedule,
                                                 const loop::Function& function) {
    const std::string name =
        Digest().add(digest_of(kernel)).add(to_string(schedule)).hex().substr(0, 12);
    replace_file(
        folder / fmt::format("kernel-{}.txt", name),
        as_bytes(join(std::vector{describe(kernel), to_string(schedule), print_graph(kernel.graph),
                                  loop::print(function),
                                  api ? codegen::print_source(function, *api)
                                      : codegen::print_assembly(loop::serialize(function),
                                                                platform.isa, platform.system)},
                      "\n")));
  };
}

}  // namespace

CompileOptions compile_options(const Arguments& arguments) {
  CompileOptions options{.threads = arguments.threads,
                         .strict = arguments.strict,
                         .winograd = !arguments.no_winograd,
                         .reproducible = arguments.reproducible,
                         .device = arguments.device,
                         .checkpoint = stop_if_interrupted,
                         .platform = platform_from(arguments.triple, arguments.cpu)};
  if (const std::string python = environment_variable("VERITUNE_PYTHON"); !python.empty()) {
    options.python = python;
  }
  if (!arguments.reconnect.empty()) {
    options.reconnect_seconds = parse_seconds(arguments.reconnect, Zero::allowed);
  }
  if (!arguments.target.empty()) options.target = arguments.target;
  if (!arguments.reproducers.empty()) options.reproducers = arguments.reproducers;
  if (!arguments.time_limit.empty()) options.time_limit = parse_seconds(arguments.time_limit);
  if (!arguments.shrink.empty()) {
    options.shrink_seconds = parse_seconds(arguments.shrink, Zero::allowed);
  }
  if (!arguments.db.empty()) options.db = arguments.db;
  if (!arguments.dump_ir.empty()) add_dumps(options, arguments.dump_ir);
  return options;
}

void add_provenance(const std::vector<Compiled>& parts, Report& report) {
  std::vector<fs::path> reproducers;
  for (const Compiled& part : parts) {
    std::ranges::copy(part.reproducers, std::back_inserter(reproducers));
  }
  report.json["device"] = device_of(principal_of(artifacts_of(parts)));
  report.json["fallbacks"] = fallbacks_of(artifacts_of(parts));
  add_reproducers(reproducers, report);
}

void require_output(const Arguments& arguments, const std::string& extension) {
  require_writable(arguments, arguments.output, extension,
                   extension == ".vtm" ? Artifact::magic : "PK");
}

void require_report(const Arguments& arguments) {
  require_writable(arguments, arguments.report, ".html", "<!doctype html>");
  if (!arguments.report.empty() && resolved(arguments.report) == resolved(arguments.output)) {
    throw InputError("--report and --output name the same file");
  }
}

void write_report(const Arguments& arguments,
                  const std::function<std::string(const std::string&)>& make_page, Report& report) {
  if (arguments.report.empty()) return;
  replace_file(arguments.report, as_bytes(make_page(fs::path(arguments.file).filename())));
  report.json["report"] = arguments.report;
  report.text += fmt::format("wrote {}\n", arguments.report);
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
  report.json["output"] = arguments.output;
  report.text += fmt::format("wrote {}\n", arguments.output);
}

void add_reproducers(const std::vector<fs::path>& folders, Report& report) {
  Json& list = report.json["reproducers"] = Json::array();
  for (const fs::path& folder : folders) list.push_back(folder.string());
  if (folders.empty()) return;
  report.text += fmt::format("{} in {}\n", counted(folders.size(), "reproducer"),
                             folders[0].parent_path().string());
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

std::string table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      const bool to_right = rows.front()[column].starts_with('>');
      const std::string cell = row[column].substr(to_right && &row == &rows.front() ? 1 : 0);
      const std::string padding(widths[column] - cell.size(), ' ');
      text.append(to_right ? padding + cell : cell + padding).append("  ");
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

}  // namespace veritune::cli
