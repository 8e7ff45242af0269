#include "session/session.h"

#include <algorithm>
#include <bit>

#include "compile/plan/assemble.h"
#include "session/load.h"
#include "session/parts.h"
#include "session/plan_cache.h"
#include "session/shipping.h"
#include "support/cancellation.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/os/fork_lock.h"
#include "support/text.h"

namespace veritune {
namespace {

/// That many of the last 16 runs have to compile before it is worth a warning.
constexpr int frequent_compiles = 8;

std::string path_of(const InputShapes& shapes, const std::vector<Tensor>& supplied) {
  Digest digest;
  for (const auto& [name, shape] : shapes) digest.add(name).add(std::as_bytes(std::span(shape)));
  for (const Tensor& value : supplied) digest.add(value.bytes());
  return digest.hex();
}

InputShapes shapes_of(const Signature& ports) {
  InputShapes shapes;
  for (const auto& [name, type] : without_seed(ports)) shapes[name] = type.shape;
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

Session::Outputs run_part(const Module& module, const NamedTensors& known,
                          std::vector<StepTime>* times) {
  std::vector<Tensor> given;
  for (const auto& [name, type] : module.inputs()) {
    ensure(given.emplace_back(known.at(name)).type() == type, "a part gets its types");
  }
  const ForkLockScope may_fork(false);  // it may never end
  Session::Outputs outputs;
  for (const Tensor& result : module.run_in_order(given, times)) {
    outputs.emplace_back(module.outputs()[outputs.size()].name, result);
  }
  return outputs;
}

}  // namespace

Session::Session(CompileOptions options)
    : options_(with_absolute_paths(std::move(options))),
      executor_(std::make_unique<Executor>(options_)) {}

Session::Session(Model model, CompileOptions options) : Session(std::move(options)) {
  require_valid(options_);
  interface_ = {model.inputs(), model.outputs()};
  model_ = std::move(model);
}

Session::Session(const Artifacts& artifacts, CompileOptions options) : Session(std::move(options)) {
  interface_ = interface_of(artifacts);
  for (const auto& artifact : artifacts) {
    const std::shared_ptr<const Module> module = load_module(artifact, options_, *executor_);
    keep({module->artifact(), {}}, module);
  }
}

void Session::adopt(const Compiled& compiled) {
  Compiled own = compiled;
  own.artifact = labelled(*compiled.artifact, interface_);
  const std::shared_ptr<const Module> module = executor_->open(own.artifact);
  const std::scoped_lock lock(mutex_);
  keep(own, module);
}

void Session::keep(const Compiled& compiled, const std::shared_ptr<const Module>& module) {
  const std::string& path = module->model().path;
  entries_.push_back(
      {path.empty() ? path_of(shapes_of(module->inputs()), {}) : path, compiled, module, true});
}

Compiled Session::specialize(const Model& model, const Progress& progress,
                             const std::string& path) {
  const bool is_first = progress.supplied.empty();
  std::set<std::string> known;
  for (const auto& [name, tensor] : progress.known) known.insert(name);
  const Part part = next_part(model.import(progress.shapes, progress.supplied), known, is_first);
  if (is_first) require_shapes(input_signature(part.graph), progress.shapes);

  Compiled compiled;
  if (part.graph.outputs().empty()) {
    compiled.artifact =
        std::make_shared<const Artifact>(empty_model(part.graph, executor_->processor()), Blocks());
  } else if (is_first && part.needed_value.empty() &&
             std::ranges::none_of(interface_.inputs, is_open)) {
    CompileContext context(options_, weights_);
    compiled = compile(part.graph, context);
  } else {
    CompileOptions options = options_;
    options.borrows_schedules = true;
    options.runs_at_once = !progress.known.empty();
    CompileContext context(options, weights_);
    compiled = compile_cached(part.graph, context);
  }
  compiled.artifact =
      labelled(*compiled.artifact, interface_, is_first ? "" : path, part.needed_value);
  return compiled;
}

Session::Entry& Session::entry_for(Progress& progress, Lock& lock) {
  const std::string path = path_of(progress.shapes, progress.supplied);
  while (true) {
    const auto found = std::ranges::find(entries_, path, &Entry::path);
    if (found != entries_.end()) return *found;
    if (!model_) refuse(progress);
    if (!is_compiling_) break;
    compile_ended_.wait_for(lock, std::chrono::milliseconds(10));
    stop_if_cancelled();
  }
  progress.has_compiled = true;
  return compile_entry(*model_, progress, path, lock);
}

Session::Entry& Session::compile_entry(const Model& model, const Progress& progress,
                                       const std::string& path, Lock& lock) {
  const auto end_turn = [&] {
    lock.lock();
    is_compiling_ = false;
    compile_ended_.notify_all();
  };
  Entry entry{path};
  is_compiling_ = true;
  lock.unlock();
  try {
    entry.compiled = specialize(model, progress, path);
    entry.module = executor_->open(entry.compiled.artifact);
  } catch (...) {
    end_turn();
    throw;
  }
  end_turn();
  return entries_.emplace_back(std::move(entry));
}

void Session::refuse(const Progress& progress) const {
  if (!progress.supplied.empty()) {
    throw InputError(
        "these inputs lead to shapes that the artifact was not compiled for; run the model itself, "
        "which compiles what it meets");
  }
  std::vector<std::string> variants;
  for (const Entry& entry : entries_) {
    if (entry.module->model().path.empty()) {
      variants.push_back(describe(shapes_of(entry.module->inputs())));
    }
  }
  throw InputError("the artifact was not compiled for {}, but for {}", describe(progress.shapes),
                   join(variants, "; "));
}

/// Later parts go before the earlier ones that lead to them. Those of `run` and of later runs stay.
void Session::forget_least_recent(uint64_t run, Lock& lock) {
  const auto age = [](const Entry& entry) {
    return std::tuple(entry.is_kept, entry.last_run, -entry.depth);
  };
  while (std::ranges::count(entries_, false, &Entry::is_kept) > ptrdiff_t{most_cached}) {
    const auto oldest = std::ranges::min_element(entries_, {}, age);
    if (oldest->last_run >= run) return;
    std::shared_ptr<const Module> module = std::move(oldest->module);
    entries_.erase(oldest);
    lock.unlock();
    module.reset();  // a driver may wait for the device before it frees anything
    lock.lock();
  }
}

bool Session::prepare(const InputShapes& shapes) {
  Progress progress{with_implied_shapes(interface_.inputs, shapes)};
  Lock lock(mutex_);
  Entry& entry = entry_for(progress, lock);
  entry.is_kept = true;
  return entry.module->model().needed_value.empty();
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
  stop_if_cancelled();
  Progress progress{.known = admitted(interface_.inputs, inputs)};
  progress.shapes = shapes_of(progress.known);
  if (timings != nullptr) timings->clear();
  Lock lock(mutex_);
  forget_least_recent(runs_, lock);  // a run that failed has not
  for (const uint64_t run = ++runs_;; lock.lock()) {
    Entry& entry = entry_for(progress, lock);
    entry.last_run = std::max(entry.last_run, run);
    entry.depth = std::ssize(progress.supplied);
    const std::shared_ptr<const Module> module = entry.module;
    lock.unlock();

    // All the parts of a run share one seed.
    const std::string seed(seed_input);
    if (std::ranges::count(module->inputs(), seed, &Port::name) > 0 &&
        !progress.known.contains(seed)) {
      progress.known.emplace(seed, seeds_.next());
    }
    Outputs outputs =
        run_part(*module, progress.known,
                 timings != nullptr ? &timings->emplace_back(Timing{module}).steps : nullptr);
    const std::string& needed_value = module->model().needed_value;
    if (needed_value.empty()) {
      lock.lock();
      forget_least_recent(run, lock);
      count_run(progress.has_compiled);
      lock.unlock();  // this may be the module's last owner
      return outputs;
    }
    progress.known.insert(outputs.begin(), outputs.end());
    // A copy, since an import may keep it as a constant, and an input belongs to the caller.
    const Tensor& value = progress.known.at(needed_value);
    progress.supplied.push_back(Tensor::from_bytes(value.type(), value.bytes()));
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
  return only != nullptr && only->model().needed_value.empty()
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
  if (std::ranges::none_of(all, [](const auto& it) { return it->model().needed_value.empty(); })) {
    throw InputError("the model's shapes are still open; run it on sample inputs before saving it");
  }
  require_writable(path, artifact_file);
  save_artifacts(path, shipped(all, options_));
}

}  // namespace veritune
