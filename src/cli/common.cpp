#include "cli/common.h"

#include <algorithm>

#include "codegen/codegen.h"
#include "codegen/opencl.h"
#include "compile/load.h"
#include "graph/text.h"
#include "import/import.h"
#include "loop/serialize.h"
#include "records/store.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"
#include "tensor/npz.h"

namespace veritune::cli {
namespace {

namespace fs = std::filesystem;

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void add_dumps(CompileOptions& options, const fs::path& folder) {
  create_folder(folder);
  options.after_pass = [folder, count = 0](std::string_view pass, const Graph& graph) mutable {
    replace_file(folder / fmt::format("{:02}-{}.txt", ++count, pass),
                 as_bytes(print_graph(graph, Weights::elided)));
  };
  options.after_lowering =
      [folder, isa = host_machine(1).isa, is_opencl = options.target == "opencl"](
          const Kernel& kernel, const Schedule& schedule, const loop::Function& function) {
        const std::string name =
            Digest().add(digest_of(kernel)).add(to_string(schedule)).hex().substr(0, 12);
        replace_file(folder / fmt::format("kernel-{}.txt", name),
                     as_bytes(join(std::vector{describe(kernel), to_string(schedule),
                                               print_graph(kernel.graph), loop::print(function),
                                               is_opencl ? codegen::print_opencl(function)
                                                         : codegen::print_assembly(
                                                               loop::serialize(function), isa)},
                                   "\n")));
      };
}

}  // namespace

CompileOptions compile_options(const Arguments& arguments) {
  CompileOptions options{
      .threads = arguments.threads, .strict = arguments.strict, .device = arguments.device};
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

bool names_artifact(const Arguments& arguments) {
  return file_starts_with(arguments.file, Artifact::magic) || arguments.file.ends_with(".vtm");
}

Declarations declared_inputs(const Arguments& arguments) {
  if (!names_artifact(arguments)) return Model::read(arguments.file).inputs();
  return declarations_of(format::to_signature(read_artifact(arguments)->model().inputs));
}

Graph read_graph(const Arguments& arguments, const std::optional<NamedTensors>& inputs) {
  if (file_starts_with(arguments.file, Artifact::magic)) {
    throw InputError("{} is a compiled artifact, and this needs the model itself",
                     quote(arguments.file));
  }
  InputShapes shapes = parse_shapes(arguments.shapes)[0];
  if (!inputs) return read_model(arguments.file, shapes);
  for (const auto& [name, tensor] : *inputs) shapes.emplace(name, tensor.shape());
  Graph graph = read_model(arguments.file, shapes);
  arrange(input_signature(graph), *inputs);
  return graph;
}

std::shared_ptr<const Artifact> read_artifact(const Arguments& arguments) {
  auto artifact = Artifact::load(arguments.file);
  require_shapes(format::to_signature(artifact->model().inputs), parse_shapes(arguments.shapes)[0]);
  const format::ModelT& model = artifact->model();
  if (!arguments.target.empty()) require_known_target(arguments.target);
  if (!arguments.target.empty() && arguments.target != format::target_of(model) &&
      !model.is_stand_in) {
    throw InputError("{} was compiled for {}, not for {}", quote(arguments.file),
                     format::target_of(model), arguments.target);
  }
  return artifact;
}

std::shared_ptr<Module> load_or_compile(const Arguments& arguments,
                                        const std::optional<NamedTensors>& inputs, Report& report) {
  const CompileOptions options = compile_options(arguments);
  std::shared_ptr<Module> module;
  if (names_artifact(arguments)) {
    module = load_module(read_artifact(arguments), options);
    add_reproducers({}, report);
  } else {
    const Compiled compiled = compile(read_graph(arguments, inputs), options);
    module = std::make_shared<Module>(compiled.artifact, options.threads);
    add_reproducers(compiled.reproducers, report);
  }
  report.json["device"] = device_of(module->artifact().model());
  report.json["fallbacks"] = fallbacks_of(module->artifact());
  return module;
}

void require_output(const Arguments& arguments, const std::string& extension) {
  if (arguments.output.empty()) return;
  require_replaceable(arguments.output);
  const fs::path store = arguments.db.empty() ? default_store_path() : fs::path(arguments.db);
  const auto resolved = [](const fs::path& path) {
    std::error_code ignored;
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  std::vector<fs::path> files = input_files(arguments);
  files.insert(files.end(), {arguments.file, store});
  for (const fs::path& read : files) {
    if (resolved(read) == resolved(arguments.output)) {
      throw InputError("the output would replace {}, which this command reads",
                       quote(read.string()));
    }
  }
  const std::string& output = arguments.output;
  if (!output.ends_with(extension) && fs::exists(output) && !fs::is_empty(output) &&
      !file_starts_with(output, extension == ".vtm" ? Artifact::magic : "PK")) {
    throw InputError("{} exists and is not a {} file; remove it first to replace it", quote(output),
                     extension);
  }
}

void finish_compiling(const Arguments& arguments, const Compiled& compiled, Report& report) {
  const format::ModelT& model = compiled.artifact->model();
  report.json["kernels"] = model.kernels.size();
  report.json["check"] = to_json(compiled.verdict);
  report.json["fallbacks"] = fallbacks_of(*compiled.artifact);
  report.text += fmt::format("{} checked{}\n{}", counted(model.kernels.size(), "kernel"),
                             model.accelerator.empty() ? "" : " for " + model.accelerator,
                             to_text(compiled.verdict));
  report.json["device"] = device_of(model);
  add_reproducers(compiled.reproducers, report);
  if (arguments.output.empty()) return;
  compiled.artifact->save(arguments.output);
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

Json fallbacks_of(const Artifact& artifact) {
  Json list = Json::array();
  for (const auto& fallback : artifact.model().fallbacks) {
    list.push_back({{"kernel", fallback->kernel},
                    {"reason", fallback->reason},
                    {"replacement", fallback->replacement}});
  }
  return list;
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
