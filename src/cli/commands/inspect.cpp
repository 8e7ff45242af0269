#include <map>

#include "cli/commands/commands.h"
#include "cli/io/subject.h"
#include "cli/io/summary.h"
#include "cli/io/table.h"
#include "graph/text/text.h"
#include "records/records.h"
#include "records/store.h"
#include "support/os/files.h"
#include "support/text.h"

namespace veritune::cli {
namespace {

void add_ports(Report& report, const std::string& kind, const Signature& ports) {
  Json& list = report.json[kind + "s"] = Json::object();
  for (const auto& [name, type] : without_seed(ports)) {
    list[name] = {{"dtype", name_of(type.dtype)}, {"shape", type.shape}};
    report.text += fmt::format("{} {} {}\n", kind, quote(name), to_string(type));
  }
}

/// What can be said before the shapes are fixed.
Report inspect_open_model(const Model& model) {
  Report report{{{"kind", "model"}}};
  for (const auto& [kind, ports] :
       {std::pair("input", model.inputs()), std::pair("output", model.outputs())}) {
    Json& list = report.json[fmt::format("{}s", kind)] = Json::object();
    for (const Declaration& port : ports) {
      const std::string_view dtype = port.dtype ? name_of(*port.dtype) : "?";
      Json shape = port.dimensions ? Json::array() : Json();
      for (const auto& [extent, name] : port.dimensions.value_or(std::vector<Dimension>())) {
        shape.push_back(extent ? Json(*extent) : name.empty() ? Json() : Json(name));
      }
      list[port.name] = {{"dtype", dtype}, {"shape", shape}};
      report.text += fmt::format("{} {} {}{}{}\n", kind, quote(port.name),
                                 port.is_sequence ? "a sequence of " : "", dtype, shape_text(port));
    }
  }
  report.text += "its shapes are open; --shape or --inputs fixes them\n";
  return report;
}

Report inspect_model(const Graph& graph) {
  Report report{{{"kind", "model"}}};
  add_ports(report, "input", input_signature(graph));
  add_ports(report, "output", output_signature(graph));
  int64_t parameters = 0;
  double products = 0;
  for (const Node& node : graph.nodes()) {
    const int64_t size = element_count(node.shape());
    if (node.is<Constant>()) parameters += size;
    if (node.is<Contraction>()) {
      products += static_cast<double>(size * element_count(reduced_extents(node)));
    }
  }
  report.json.update(
      {{"nodes", graph.size()}, {"parameters", parameters}, {"multiply_adds", products}});
  report.text += fmt::format("{} primitive nodes, {} parameters, {:.1f} million multiply-adds\n",
                             graph.size(), parameters, products / 1e6);
  return report;
}

std::string name_of(const format::LoopT& loop) {
  if (!loop.condition) return loop.trips < 0 ? "repeat" : fmt::format("repeat {}", loop.trips);
  return loop.trips == 1 ? "if" : "repeat while";
}

/// Its ports and its steps, with a loop's body indented.
Report inspect_part(const format::ModelT& model) {
  Report report{{{"steps", Json::array()}}};
  if (model.domain && model.path.empty()) {
    report.json["ranges"] = format::describe_inputs(model);
    report.text += fmt::format("it takes {}, and was checked as a whole with\n",
                               format::describe_inputs(model));
  }
  add_ports(report, "input", format::to_signature(model.inputs));
  add_ports(report, "output", format::to_signature(model.outputs));
  if (!model.needed_value.empty()) {
    report.json["question"] = model.needed_value;
    report.text += fmt::format("{} decides what follows\n", quote(model.needed_value));
  }
  std::vector<std::vector<std::string>> rows{{"kernel", "schedule", "ends at"}};
  std::vector<size_t> loop_ends;
  for (size_t number = 0; number < model.steps.size(); ++number) {
    const format::StepT& step = *model.steps[number];
    std::erase(loop_ends, number);
    const std::string margin(2 * loop_ends.size(), ' ');
    if (!format::is_launch(step)) {
      const std::string kind = step.loop          ? name_of(*step.loop)
                               : step.requirement ? "require"
                                                  : "lengths";
      report.json["steps"].push_back({{"control", kind}, {"origin", step.origin}});
      rows.push_back({margin + kind, "", step.origin});
      if (step.loop) loop_ends.push_back(number + 1 + step.loop->length);
      continue;
    }
    const format::KernelT& kernel = *model.kernels.at(step.kernel);
    report.json["steps"].push_back(
        {{"kernel", kernel.description},
         {"schedule", kernel.schedule},
         {"target", format::is_offloaded(*kernel.code) ? format::target_of(model) : "cpu"},
         {"origin", step.origin}});
    rows.push_back({margin + kernel.description, schedule_of(model, kernel), step.origin});
  }
  if (!model.steps.empty()) report.text += "\n" + table(rows);
  return report;
}

Report inspect_artifacts(const Artifacts& artifacts, uint64_t version) {
  const format::ModelT& model = principal_of(artifacts);
  const int64_t weights = weight_bytes(artifacts);
  int64_t arena = 0;
  for (const auto& artifact : artifacts) {
    const format::ModelT& own = artifact->model();
    arena = std::max(arena, format::Numbers(own.formulas, own.lengths)(own.arena));
  }
  const Platform platform = format::platform_of(model);
  const bool is_reproducible =
      std::ranges::any_of(model.kernels, [](const auto& it) { return it->is_reproducible; });
  Report report{{{"kind", "artifact"},
                 {"format", version},
                 {"compiler", model.compiler},
                 {"target", format::target_of(model)},
                 {"isa", model.isa},
                 {"triple", triple_of(platform)},
                 {"reproducible", is_reproducible},
                 {"device", device_of(model)},
                 {"threads", model.threads},
                 {"weight_bytes", weights},
                 {"arena_bytes", arena},
                 {"fallbacks", fallbacks_of(artifacts)}}};
  report.text = fmt::format("compiled by veritune {} for {} on {}{}, and {} with {} threads\n",
                            model.compiler, model.isa, name_of(platform.system),
                            is_reproducible ? ", reproducibly" : "",
                            model.device == triple_of(platform) ? "not yet run there; scheduled"
                                                                : "checked on " + model.device,
                            model.threads);
  if (const std::optional<Accelerator> device = format::accelerator_of(model)) {
    report.json["driver"] = model.driver;
    report.text =
        fmt::format("compiled by veritune {} for {}, and checked on {} with driver {}\n",
                    model.compiler, title_of(device->api), model.accelerator, model.driver);
  }
  report.text += fmt::format("{} bytes of weights, {} of working memory, {} fallbacks\n", weights,
                             arena, report.json["fallbacks"].size());
  for (size_t i = 0; i < artifacts.size(); ++i) {
    const Report part = inspect_part(artifacts[i]->model());
    if (i == 0) report.json.update(part.json);
    if (i > 0) report.json["others"].push_back(part.json);
    report.text += "\n" + part.text;
  }
  return report;
}

Report inspect_store(const std::string& path) {
  const StoreSummary store = summarize_store(path);
  Report report{{{"kind", "records"}, {"format", store.version}, {"kernels", Json::array()}}};
  std::map<std::string, std::vector<std::vector<std::string>>> tables;
  for (const KernelSummary& kernel : store.kernels) {
    const RecordScope& scope = kernel.scope;
    report.json["kernels"].push_back({{"device", scope.device},
                                      {"threads", scope.threads},
                                      {"compiler", scope.compiler},
                                      {"kernel", kernel.description},
                                      {"records", kernel.trials},
                                      {"rejected", kernel.rejected},
                                      {"best_ms", kernel.best_seconds * 1e3},
                                      {"schedule", kernel.best_schedule}});
    auto& rows = tables[fmt::format("{}, {} threads, veritune {}", scope.device, scope.threads,
                                    scope.compiler)];
    if (rows.empty()) rows.push_back({"kernel", ">records", ">rejected", ">best ms", "schedule"});
    rows.push_back({kernel.description, std::to_string(kernel.trials),
                    std::to_string(kernel.rejected),
                    fmt::format("{:.3f}", kernel.best_seconds * 1e3), kernel.best_schedule});
  }
  report.text = tables.empty() ? "no tuning records\n" : join(tables, "\n", [](const auto& one) {
    return one.first + "\n" + table(one.second);
  });
  return report;
}

}  // namespace

Report inspect_command(const Arguments& arguments) {
  if (arguments.graph) {
    std::string text = print_graph(read_subject(arguments).graphs().front());
    return arguments.json ? Report{{{"graph", std::move(text)}}} : Report{{}, std::move(text)};
  }
  if (names_artifact(arguments)) {
    return inspect_artifacts(read_artifacts(arguments), format_version_of(arguments.file));
  }
  if (file_starts_with(arguments.file, store_magic)) return inspect_store(arguments.file);
  const ModelSubject subject = read_subject(arguments);
  const Model& model = subject.model;
  const InputShapes shapes = with_implied_shapes(model.inputs(), subject.variants[0]);
  if (!subject.inputs &&
      (first_open_input(model.inputs(), shapes) != nullptr || model.import(shapes).needed_value)) {
    return inspect_open_model(model);
  }
  return inspect_model(subject.graphs().front());
}

}  // namespace veritune::cli
