// opencl_benchmark MODEL.onnx [SECONDS [DEVICE]]
//
// Tunes three matrix products and times them against CLBlast, and then tunes a model and times it
// against its schedule of one work-item for each output. SECONDS is the model's budget; a product
// gets a quarter of that.
#include <clblast_c.h>

#include <random>

#include "compile/context/context.h"
#include "graph/builder.h"
#include "import/import.h"
#include "optimize/regions.h"
#include "runtime/drivers.h"
#include "runtime/gpu/opencl/queue.h"
#include "runtime/module.h"
#include "support/clock.h"
#include "support/os/temporary_folder.h"
#include "support/statistics.h"
#include "tune/tune.h"

namespace veritune {
namespace {

using Contender = std::function<void()>;

/// Each one's median time, from rounds in which they take turns.
std::array<double, 2> race(const std::array<Contender, 2>& contenders) {
  std::array<std::vector<double>, 2> seconds;
  for (int round = 0; round < 7; ++round) {
    for (size_t i = 0; i < 2; ++i) {
      contenders[i]();
      for (int launch = 0; launch < 7; ++launch) {
        const Stopwatch stopwatch;
        contenders[i]();
        seconds[i].push_back(stopwatch.seconds());
      }
    }
  }
  return {median(seconds[0]), median(seconds[1])};
}

std::shared_ptr<const Artifact> tuned(const Graph& model, double budget,
                                      const CompileOptions& options) {
  const std::optional<Compiled> compiled = tune(model, {.budget = budget}, options).compiled;
  if (!compiled) throw InternalError("tuning stopped by itself");
  return compiled->artifact;
}

/// Neither factor is a weight, so neither is packed beforehand: CLBlast cannot do that either.
Graph product(int64_t rows, int64_t terms, int64_t columns) {
  const Access at = identity_access(3);
  Builder builder;
  const Value left = builder.input("left", {DType::float32, {rows, terms}});
  const Value right = builder.input("right", {DType::float32, {terms, columns}});
  builder.graph.add_output("product", builder
                                          .add(Contraction{{terms}, {at[0], at[2]}, {at[2], at[1]}},
                                               {left, right}, {DType::float32, {rows, columns}})
                                          .id);
  return builder.graph;
}

void compare_product(int64_t rows, int64_t terms, int64_t columns, double budget,
                     const CompileOptions& options) {
  const auto artifact = tuned(product(rows, terms, columns), budget, options);
  const format::ModelT& model = artifact->model();
  const format::KernelT& kernel = *model.kernels.at(0);
  const auto opened = open_queue({.name = model.accelerator, .driver = model.driver});
  auto& queue = dynamic_cast<opencl::Queue&>(*opened);
  const gpu::Program program = queue.build(*kernel.code);

  // Small integers, on which both must give the very same result.
  std::mt19937 random(0);
  std::vector<gpu::Buffer> buffers;
  std::vector<gpu::Location> at;
  for (const int64_t size : {rows * terms, terms * columns, rows * columns, rows * columns}) {
    std::vector<float> values(size);
    for (float& value : values) value = static_cast<float>(random() % 15) - 7;
    at.push_back({buffers.emplace_back(queue.allocate(size * sizeof(float))).get(), 0});
    queue.write(at.back(), std::as_bytes(std::span(values)));
  }
  const auto ours = [&] {
    queue.record({{program, kernel.code->tasks, kernel.code->items, {at[0], at[1], at[2]}}})();
    queue.finish();
  };
  const auto memory = [&](size_t i) { return static_cast<cl_mem>(at[i].buffer); };
  const auto theirs = [&] {
    cl_command_queue handle = queue.handle();
    opencl::check(CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, rows,
                               columns, terms, 1, memory(0), 0, terms, memory(1), 0, columns, 0,
                               memory(3), 0, columns, &handle, nullptr),
                  "CLBlastSgemm");
    queue.finish();
  };
  const auto [own, peer] = race({ours, theirs});
  std::array results{std::vector<float>(rows * columns), std::vector<float>(rows * columns)};
  queue.read(at[2], std::as_writable_bytes(std::span(results[0])));
  queue.read(at[3], std::as_writable_bytes(std::span(results[1])));
  if (results[0] != results[1]) throw CheckError("the two products differ");
  fmt::print(
      "MatMul {}x{}x{}: CLBlast {:.2f} ms, Veritune {:.2f} ms ({:.0f} GFLOPS, {}), speed-up "
      "{:.1f}\n",
      rows, terms, columns, peer * 1e3, own * 1e3, kernel.operations / own / 1e9, kernel.schedule,
      peer / own);
}

/// Compiles from records in which every kernel is unfused, and its scalar schedule the champion.
std::shared_ptr<const Artifact> one_item_per_output(const Graph& model,
                                                    const CompileOptions& options) {
  CompileContext context(options);
  for (const Region& region : cut_regions(optimize(model, options))) {
    context.records().set_choice(digest_of(region), region.alternatives.size() - 1);
    for (const Call& call : region.alternatives.back()) {
      context.records().add({digest_of(call.kernel),
                             to_string(Space(call.kernel, context.machine()).scalar()),
                             describe(call.kernel), KernelVerdict().outcome, "", 1.0, true});
    }
  }
  return compile(model, context).artifact;
}

void compare_model(const Graph& model, double budget, CompileOptions options,
                   const std::filesystem::path& folder) {
  const Module fast(tuned(model, budget, options));
  options.db = folder / "plain.db";
  const Module plain(one_item_per_output(model, options));
  const NamedTensors inputs = generated_inputs_by_name(fast.model());
  const auto [own, simple] = race({[&] { fast.run(inputs); }, [&] { plain.run(inputs); }});
  fmt::print("model on {}: one item per output {:.1f} ms, tuned {:.1f} ms, speed-up {:.1f}\n",
             fast.model().accelerator, simple * 1e3, own * 1e3, simple / own);
}

void run(const std::vector<std::string>& words) {
  if (words.size() < 2) throw InputError("usage: opencl_benchmark MODEL.onnx [SECONDS [DEVICE]]");
  const Graph model = Model::read(words[1]).graph_for(InputShapes());
  const double budget = words.size() > 2 ? std::stod(words[2]) : 120;
  const TemporaryFolder folder;
  CompileOptions options{.target = "opencl", .db = folder.path() / "tuned.db", .strict = true};
  if (words.size() > 3) options.device = words[3];
  compare_product(512, 512, 512, budget / 4, options);
  compare_product(196, 512, 512, budget / 4, options);
  compare_product(128, 384, 1536, budget / 4, options);
  compare_model(model, budget, options, folder.path());
}

}  // namespace
}  // namespace veritune

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  try {
    veritune::run({words, words + count});
  } catch (const veritune::Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
  return 0;
}
