#include <map>

#include "cli/common.h"
#include "graph/text.h"
#include "records/records.h"
#include "records/store.h"
#include "support/files.h"
#include "support/text.h"

namespace veritune::cli {
namespace {

void add_ports(Report& report, const std::string& kind, const Signature& ports) {
  Json& list = report.json[kind + "s"] = Json::object();
  for (const auto& [name, type] : ports) {
    list[name] = {{"dtype", name_of(type.dtype)}, {"shape", type.shape}};
    report.text += fmt::format("{} {} {}\n", kind, quote(name), to_string(type));
  }
}

Report inspect_model(const Graph& graph) {
  Report report{{{"kind", "model"}}};
  Signature outputs;
  for (const auto& [name, value] : graph.outputs()) outputs.push_back({name, graph[value].type});
  add_ports(report, "input", input_signature(graph));
  add_ports(report, "output", outputs);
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

Report inspect_artifact(const Artifact& artifact) {
  const format::ModelT& model = artifact.model();
  const size_t weights = artifact.weights().size_bytes();
  const size_t arena = model.arena * sizeof(float);
  Report report{{{"kind", "artifact"},
                 {"format", Artifact::format_version},
                 {"compiler", model.compiler},
                 {"target", format::target_of(model)},
                 {"isa", model.isa},
                 {"device", device_of(model)},
                 {"threads", model.threads},
                 {"weight_bytes", weights},
                 {"arena_bytes", arena},
                 {"fallbacks", fallbacks_of(artifact)}}};
  report.text = fmt::format("compiled by veritune {} for {}, and checked on {} with {} threads\n",
                            model.compiler, model.isa, model.device, model.threads);
  if (!model.accelerator.empty()) {
    report.json["driver"] = model.driver;
    report.text =
        fmt::format("compiled by veritune {} for OpenCL, and checked on {} with driver {}\n",
                    model.compiler, model.accelerator, model.driver);
  }
  add_ports(report, "input", format::to_signature(model.inputs));
  add_ports(report, "output", format::to_signature(model.outputs));
  std::vector<std::vector<std::string>> rows{{"kernel", "schedule", "ends at"}};
  for (const auto& step : model.steps) {
    const format::KernelT& kernel = *model.kernels.at(step->kernel);
    report.json["steps"].push_back(
        {{"kernel", kernel.description},
         {"schedule", kernel.schedule},
         {"target", format::is_offloaded(*kernel.code) ? "opencl" : "cpu"},
         {"origin", step->origin}});
    rows.push_back({kernel.description, schedule_of(model, kernel), step->origin});
  }
  report.text += fmt::format("{} bytes of weights, {} of working memory, {} fallbacks\n\n{}",
                             weights, arena, model.fallbacks.size(), table(rows));
  return report;
}

Report inspect_store(const std::string& path) {
  Report report{{{"kind", "records"}, {"format", store_version}, {"kernels", Json::array()}}};
  std::map<std::string, std::vector<std::vector<std::string>>> tables;
  for (const KernelSummary& kernel : summarize_store(path)) {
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
    std::string text = print_graph(read_graph(arguments));
    return arguments.json ? Report{{{"graph", std::move(text)}}} : Report{{}, std::move(text)};
  }
  if (names_artifact(arguments)) return inspect_artifact(*read_artifact(arguments));
  if (file_starts_with(arguments.file, store_magic)) return inspect_store(arguments.file);
  return inspect_model(read_graph(arguments));
}

}  // namespace veritune::cli
