#include "compile/session.h"

#include <algorithm>
#include <bit>

#include "compile/assemble.h"
#include "compile/load.h"
#include "compile/parts.h"
#include "compile/plan_cache.h"
#include "compile/shipping.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/text.h"

namespace veritune {
namespace {

/// That many of the last 16 runs have to compile before it is worth a warning.
constexpr int frequent_compiles = 8;

std::string path_of(const InputShapes& shapes, const std::vector<Tensor>& answers) {
  Digest digest;
  for (const auto& [name, shape] : shapes) digest.add(name).add(std::as_bytes(std::span(shape)));
  for (const Tensor& answer : answers) digest.add(answer.bytes());
  return digest.hex();
}

InputShapes shapes_of(const Signature& ports) {
  InputShapes shapes;
  for (const auto& [name, type] : ports) shapes[name] = type.shape;
  return shapes;
}

std::string describe(const InputShapes& shapes) {
  return join(shapes, " and ",
              [](const auto& it) { return quote(it.first) + " " + to_string(it.second); });
}

/// A variant has a sequence as so many tensors, under other names than a run takes and gives.
Declarations as_compiled(Declarations declared, const Signature& ports) {
  Declarations compiled = declarations_of(ports);
  if (std::ranges::none_of(declared, &Declaration::is_sequence)) return compiled;
  for (Declaration& port : declared) {
    const auto found = std::ranges::find(compiled, port.name, &Declaration::name);
    if (found != compiled.end()) port = *found;
  }
  return declared;
}

bool is_open(const Declaration& input) {
  return input.is_sequence || !input.fixed_shape();
}

}  // namespace

Session::Session(CompileOptions options)
    : options_(std::move(options)), venue_(std::make_unique<Venue>(options_)) {}

Session::Session(Model model, CompileOptions options) : Session(std::move(options)) {
  require_valid(options_);
  interface_ = {model.inputs(), model.outputs()};
  model_ = std::move(model);
}

Session::Session(const Artifacts& artifacts, CompileOptions options) : Session(std::move(options)) {
  interface_ = interface_of(artifacts);
  for (const auto& artifact : artifacts) {
    const std::shared_ptr<const Module> module = load_module(artifact, options_, *venue_);
    keep({module->artifact(), {}}, module);
  }
}

void Session::adopt(const Compiled& compiled) {
  const std::scoped_lock lock(mutex_);
  Compiled own = compiled;
  own.artifact = labelled(*compiled.artifact, interface_);
  keep(own, venue_->open(own.artifact));
}

void Session::keep(const Compiled& compiled, const std::shared_ptr<const Module>& module) {
  const std::string& path = module->model().path;
  entries_.push_back(
      {path.empty() ? path_of(shapes_of(module->inputs()), {}) : path, compiled, module, true});
}

Compiled Session::specialize(const Model& model, const Progress& progress,
                             const std::string& path) {
  const bool is_first = progress.answers.empty();
  std::set<std::string> known;
  for (const auto& [name, tensor] : progress.known) known.insert(name);
  const Part part = next_part(model.import(progress.shapes, progress.answers), known, is_first);
  if (is_first) require_shapes(input_signature(part.graph), progress.shapes);

  Compiled compiled;
  if (part.graph.outputs().empty()) {
    compiled.artifact =
        std::make_shared<const Artifact>(empty_model(part.graph, venue_->processor()), Blocks());
  } else if (is_first && part.question.empty() &&
             std::ranges::none_of(interface_.inputs, is_open)) {
    Workbench bench(options_, weights_);
    compiled = compile(part.graph, bench);
  } else {
    CompileOptions options = options_;
    options.borrows_schedules = true;
    options.runs_at_once = !progress.known.empty();
    Workbench bench(options, weights_);
    compiled = compile_cached(part.graph, bench);
  }
  compiled.artifact = labelled(*compiled.artifact, interface_, is_first ? "" : path, part.question);
  return compiled;
}

Session::Entry& Session::entry_for(const Progress& progress) {
  const std::string path = path_of(progress.shapes, progress.answers);
  auto found = std::ranges::find(entries_, path, &Entry::path);
  if (found == entries_.end() && model_) {
    const Compiled compiled = specialize(*model_, progress, path);
    ++made_;
    found = entries_.insert(found, {path, compiled, venue_->open(compiled.artifact)});
  } else if (found == entries_.end() && progress.answers.empty()) {
    std::vector<std::string> variants;
    for (const Entry& entry : entries_) {
      if (entry.module->model().path.empty()) {
        variants.push_back(describe(shapes_of(entry.module->inputs())));
      }
    }
    throw InputError("the artifact was not compiled for {}, but for {}", describe(progress.shapes),
                     join(variants, "; "));
  } else if (found == entries_.end()) {
    throw InputError(
        "these inputs lead to shapes that the artifact was not compiled for; run the model itself, "
        "which compiles what it meets");
  }
  return *found;
}

/// Later parts go before the earlier ones that lead to them. Those of this run stay.
void Session::forget_least_recent() {
  const auto age = [](const Entry& entry) {
    return std::tuple(entry.is_kept, entry.last_run, -entry.depth);
  };
  while (std::ranges::count(entries_, false, &Entry::is_kept) > ptrdiff_t{most_cached}) {
    const auto oldest = std::ranges::min_element(entries_, {}, age);
    if (oldest->last_run == runs_) return;
    entries_.erase(oldest);
  }
}

bool Session::prepare(const InputShapes& shapes) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entry_for({with_implied_shapes(interface_.inputs, shapes)});
  entry.is_kept = true;
  return entry.module->model().question.empty();
}

void Session::count_run(bool has_compiled) {
  recent_compiles_ = recent_compiles_ << 1 | static_cast<uint32_t>(has_compiled);
  if (has_warned_ || std::popcount(recent_compiles_ & 0xffff) < frequent_compiles) return;
  has_warned_ = true;
  warn(
      fmt::format("{} of the last runs met new shapes, and each had to compile; pad the inputs to "
                  "a few fixed sizes",
                  frequent_compiles));
}

Session::Outputs Session::run(const NamedTensors& inputs, std::vector<Timing>* timings) {
  Progress progress{.known = admitted(interface_.inputs, inputs)};
  progress.shapes = shapes_of(progress.known);
  const std::scoped_lock lock(mutex_);
  forget_least_recent();  // a run that failed has not
  ++runs_;
  if (timings != nullptr) timings->clear();
  for (bool has_compiled = false;;) {
    const uint64_t made_before = made_;
    Entry& entry = entry_for(progress);
    entry.last_run = runs_;
    entry.depth = std::ssize(progress.answers);
    const std::shared_ptr<const Module> module = entry.module;
    has_compiled = has_compiled || made_ != made_before;
    std::vector<Tensor> given;
    for (const auto& [name, type] : module->inputs()) {
      ensure(given.emplace_back(progress.known.at(name)).type() == type, "a part gets its types");
    }
    Outputs outputs;
    std::vector<StepTime>* times =
        timings != nullptr ? &timings->emplace_back(Timing{module}).steps : nullptr;
    for (const Tensor& result : module->run_in_order(given, times)) {
      outputs.emplace_back(module->outputs()[outputs.size()].name, result);
    }
    const std::string& question = module->model().question;
    if (question.empty()) {
      forget_least_recent();
      count_run(has_compiled);
      return outputs;
    }
    progress.known.insert(outputs.begin(), outputs.end());
    // A copy, since an import may keep it as a constant, and an input belongs to the caller.
    const Tensor& answer = progress.known.at(question);
    progress.answers.push_back(Tensor::from_bytes(answer.type(), answer.bytes()));
  }
}

const Module* Session::only_variant() const {
  const auto kept = std::ranges::find(entries_, true, &Entry::is_kept);
  return std::ranges::count(entries_, true, &Entry::is_kept) == 1 ? kept->module.get() : nullptr;
}

Declarations Session::inputs() const {
  const std::scoped_lock lock(mutex_);
  const Module* only = only_variant();
  return only != nullptr ? as_compiled(interface_.inputs, only->inputs()) : interface_.inputs;
}

Declarations Session::outputs() const {
  const std::scoped_lock lock(mutex_);
  const Module* only = only_variant();
  return only != nullptr && only->model().question.empty()
             ? as_compiled(interface_.outputs, only->outputs())
             : interface_.outputs;
}

std::vector<Compiled> Session::compiled() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Compiled> all;
  for (const Entry& entry : entries_) all.push_back(entry.compiled);
  return all;
}

Artifacts Session::artifacts() const {
  Artifacts all;
  for (const Compiled& one : compiled()) all.push_back(one.artifact);
  return all;
}

void Session::save(const std::filesystem::path& path) const {
  const Artifacts all = artifacts();
  if (std::ranges::none_of(all, [](const auto& it) { return it->model().question.empty(); })) {
    throw InputError("the model's shapes are still open; run it on sample inputs before saving it");
  }
  save_artifacts(path, shipped(all, options_));
}

}  // namespace veritune
