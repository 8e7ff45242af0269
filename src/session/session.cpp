#include "session/session.h"

#include <algorithm>
#include <bit>

#include "compile/plan/assemble.h"
#include "compile/plan/formulas.h"
#include "runtime/gpu/cuda/queue.h"
#include "session/carries.h"
#include "session/load.h"
#include "session/parts.h"
#include "session/plan_cache.h"
#include "session/shipping.h"
#include "support/cancellation.h"
#include "support/log.h"
#include "support/on_exit.h"
#include "support/os/fork_lock.h"
#include "support/text.h"

namespace veritune {
namespace {

/// That many of the last 16 runs have to compile before it is worth a warning.
constexpr int frequent_compiles = 8;

/// The open compile of a model has failed in a way that one for fixed shapes may not.
struct NeedsFixedShapes {
  std::string reason;
};

/// A variant has a sequence as so many tensors, under other names than a run takes and gives.
Declarations as_compiled(Declarations declared, const Signature& ports) {
  Declarations compiled = declarations_of(ports);
  for (const Declaration& port : declared) {
    if (port.coding == nullptr) continue;
    const auto found = std::ranges::find(compiled, port.name, &Declaration::name);
    if (found != compiled.end()) {
      std::tie(found->coding, found->labels) = std::tie(port.coding, port.labels);
    }
  }
  if (std::ranges::none_of(declared, &Declaration::is_sequence)) return compiled;
  for (Declaration& port : declared) {
    const auto found = std::ranges::find(compiled, port.name, &Declaration::name);
    if (found != compiled.end()) port = *found;
  }
  return declared;
}

bool has_open_shape(const Declaration& input) {
  return input.is_sequence || !input.fixed_shape();
}

Session::Outputs run_part(const Module& module, const NamedTensors& known, const Shape& lengths,
                          std::vector<StepTime>* times, const Module::Placer& place) {
  std::vector<Tensor> given;
  for (const auto& [name, type] : module.inputs()) given.push_back(known.at(name));
  const ForkLockScope may_fork(false);  // it may never end
  Session::Outputs outputs;
  outputs.reserve(module.outputs().size());
  for (Tensor& result : module.run_in_order(given, times, lengths, place)) {
    outputs.emplace_back(module.outputs()[outputs.size()].name, std::move(result));
  }
  return outputs;
}

}  // namespace

Session::Session(CompileOptions options)
    : options_(with_absolute_paths(std::move(options))),
      executor_(std::make_shared<Executor>(options_)),
      weights_(std::make_shared<WeightPool>(options_.consumes_weights)) {}

Session::Session(Model model, CompileOptions options) : Session(std::move(options)) {
  require_valid(options_);
  interface_ = {model.inputs(), model.outputs()};
  model_ = std::move(model);
}

Session::Session(const Artifacts& artifacts, CompileOptions options) : Session(std::move(options)) {
  interface_ = interface_of(artifacts);
  for (const auto& artifact : artifacts) {
    const std::shared_ptr<const Module> module = load_module(artifact, options_, *executor_);
    entries_.push_back({{module->artifact(), {}}, module, true});
  }
}

Session::Session(const Session& plain, Interface interface)
    : options_(plain.options_),
      interface_(std::move(interface)),
      executor_(plain.executor_),
      weights_(plain.weights_),
      seeds_(plain.seeds_) {
  options_.has_state = true;
  if (plain.model_) {
    model_ = plain.model_->with_ports(interface_.inputs, interface_.outputs);
    return;
  }
  const std::scoped_lock lock(plain.mutex_);
  entries_ = plain.entries_;
}

std::shared_ptr<Session> Session::carrying(const std::map<std::string, std::string>& pairs,
                                           const std::set<std::string>& last) {
  Lock lock(mutex_);
  if (const auto found = carriers_.find({pairs, last}); found != carriers_.end()) {
    return found->second;
  }
  lock.unlock();
  const std::shared_ptr<Session> made(
      new Session(*this, with_carries(interface_, model_ ? &*model_ : nullptr, pairs, last)));
  lock.lock();
  return carriers_.try_emplace({pairs, last}, made).first->second;
}

void Session::adopt(const Compiled& compiled) {
  Compiled own = compiled;
  own.artifact = labelled(*compiled.artifact, interface_);
  const std::shared_ptr<const Module> module = executor_->open(own.artifact);
  const std::scoped_lock lock(mutex_);
  entries_.push_back({own, module, true});
}

bool Session::can_stay_open() const {
  return (options_.has_state || !options_.reproducible) && !options_.fixes_shapes;
}

Session::Entry Session::entry_of(const Imported& imported, const Progress& progress) {
  const bool is_first = progress.path.supplied().empty();
  const bool is_open = progress.opening || imported.facts.is_open();
  std::set<std::string> known;
  for (const auto& [name, tensor] : progress.known) known.insert(name);
  const Part part = next_part(imported, known, is_first);
  if (is_first && !is_open) require_shapes(input_signature(part.graph), progress.path.shapes());

  Entry entry;
  if (part.graph.outputs().empty()) {
    entry.compiled.artifact = std::make_shared<const Artifact>(
        empty_model(part.graph, example_lengths(part.graph), executor_->processor()), Blocks());
  } else if (is_first && part.needed_value.empty() &&
             std::ranges::none_of(interface_.inputs, has_open_shape)) {
    CompileContext context(options_, weights_);
    entry.compiled = compile(part.graph, context);
  } else {
    CompileOptions options = options_;
    options.borrows_schedules = true;
    options.runs_at_once = !progress.known.empty();
    CompileContext context(options, weights_);
    entry.compiled = compile_cached(part.graph, context);
  }
  entry.compiled.artifact =
      labelled(*entry.compiled.artifact, interface_, progress.path.label(is_open),
               part.needed_value, is_open ? domain_of(imported.facts) : nullptr);
  entry.module = executor_->open(entry.compiled.artifact);
  if (is_open) entry.opening = std::make_shared<const Opening>(imported.opening);
  entry.pinned_by = imported.pinned_by;
  return entry;
}

Session::Entry Session::next_entry(const Model& model, const Progress& progress) {
  const RunPath& path = progress.path;
  const std::span<const Tensor> supplied = path.supplied();
  if (path.is_exact()) return entry_of(model.import(path.shapes(), supplied), progress);
  if (has_given_up_opening_) throw NeedsFixedShapes{};
  const size_t earlier_facts =
      supplied.empty() ? 0 : facts_of(path.shapes(), supplied.first(supplied.size() - 1)).size();
  const bool allows_empty = options_.has_state && options_.target == "cpu" && supplied.empty();
  const Opening opening = progress.opening
                              ? *progress.opening
                              : Opening{.fixed_facts = earlier_facts, .allows_empty = allows_empty};
  bool is_open = true;
  try {
    const Imported imported = model.import(path.shapes(), supplied, onnx::Naming::shared, &opening);
    is_open = progress.opening || imported.facts.is_open();
    // With nothing left open, later parts go on from the nodes of a plain import.
    Entry entry = entry_of(is_open || opening.decisions.size() == imported.opening.decisions.size()
                               ? imported
                               : model.import(path.shapes(), supplied),
                           progress);
    entry.pinned_by = imported.pinned_by;
    return entry;
  } catch (const Error& error) {
    const bool is_final = dynamic_cast<const DeviceError*>(&error) != nullptr ||
                          (options_.strict && dynamic_cast<const CheckError*>(&error) != nullptr);
    if (is_final || !is_open) throw;
    throw NeedsFixedShapes{error.what()};
  }
}

Session::Entry Session::next_entry(const Progress& progress) {
  if (!model_) throw InternalError("an artifact compiles nothing");
  try {
    weights_->require_sources();
    return next_entry(model_read_again_ ? *model_read_again_ : *model_, progress);
  } catch (const WeightsConsumed&) {
    if (!options_.has_state) throw;
  }
  const Model& again = model_read_again_.emplace(model_->read_again());
  weights_ = weights_->renewed();
  return next_entry(again, progress);
}

Session::Entry& Session::entry_for(Progress& progress, Lock& lock) {
  const auto serves = [&](const Entry& entry) {
    std::optional<Shape> lengths = progress.path.lengths_for(entry.module->model());
    progress.lengths = lengths.value_or(Shape());
    return lengths.has_value();
  };
  while (true) {
    // Code for these very shapes is the faster.
    for (const bool is_open : {false, true}) {
      for (Entry& entry : entries_) {
        if ((entry.module->model().domain != nullptr) == is_open && serves(entry)) return entry;
      }
    }
    if (!model_) refuse(progress);
    if (!is_compiling_) break;
    wait_for_compile(lock);
  }
  progress.has_compiled = true;
  Entry& entry = compile_entry([&] { return next_entry(progress); }, lock);
  ensure(serves(entry), "a part serves the run that it was compiled for");
  const auto is_alike = [&](const Entry& other) {
    return other.pinned_by == entry.pinned_by &&
           other.module->model().needed_value == entry.module->model().needed_value;
  };
  if (std::ranges::count_if(entries_, is_alike) > 1) progress.pinned_by = entry.pinned_by;
  return entry;
}

void Session::wait_for_compile(Lock& lock) {
  compile_ended_.wait_for(lock, std::chrono::milliseconds(10));
  stop_if_cancelled();
}

Session::Entry& Session::compile_entry(const std::function<Entry()>& compile, Lock& lock) {
  Entry entry;
  {
    is_compiling_ = true;
    lock.unlock();
    const OnExit end_turn([&] {
      lock.lock();
      is_compiling_ = false;
      compile_ended_.notify_all();
    });
    entry = compile();
    trim_heap();
  }
  return entries_.emplace_back(std::move(entry));
}

void Session::refuse(const Progress& progress) const {
  if (!progress.path.supplied().empty()) {
    throw InputError(
        "these inputs lead to shapes that the artifact was not compiled for; run the model itself, "
        "which compiles what it meets");
  }
  std::vector<std::string> variants;
  for (const Entry& entry : entries_) {
    const format::ModelT& model = entry.module->model();
    if (model.path.empty()) variants.push_back(format::describe_inputs(model));
  }
  throw InputError("the artifact was not compiled for {}, but for {}",
                   to_string(progress.path.shapes()), join(variants, "; "));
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
  Progress progress{{with_implied_shapes(interface_.inputs, shapes), true}};
  Lock lock(mutex_);
  Entry& entry = entry_for(progress, lock);
  entry.is_kept = true;
  return entry.module->model().needed_value.empty();
}

bool Session::prepare_ranges(const InputRanges& ranges) {
  if (!model_) throw InputError("an artifact compiles nothing");
  bool is_whole = true;
  for (const Sampled& sampled : import_ranges(*model_, ranges)) {
    is_whole = is_whole && !sampled.imported.needed_value;
    if (!sampled.imported.facts.is_open()) {
      prepare(sampled.shapes);
      continue;
    }
    Lock lock(mutex_);
    while (is_compiling_) wait_for_compile(lock);
    const auto compile = [&] { return entry_of(sampled.imported, {{sampled.shapes, false}}); };
    compile_entry(compile, lock).is_kept = true;
  }
  return is_whole;
}

void Session::prepare_for(const NamedTensors& inputs) {
  const NamedTensors given = admitted(interface_.inputs, inputs);
  Progress progress{{shapes_of(given), true}, given};
  run_along(progress, nullptr);
}

void Session::count_run(const Progress& progress) {
  recent_compiles_ = recent_compiles_ << 1 | static_cast<uint32_t>(progress.has_compiled);
  if (has_warned_) return;
  if (!progress.pinned_by.empty()) {
    has_warned_ = true;
    warn(fmt::format("{} takes no open extent, so each new one costs a compile",
                     progress.pinned_by));
  } else if (std::popcount(recent_compiles_ & 0xffff) >= frequent_compiles) {
    has_warned_ = true;
    warn(
        fmt::format("{} of the last runs met new shapes, and each had to compile; pad the inputs "
                    "to a few fixed sizes",
                    frequent_compiles));
  }
}

Session::Outputs Session::run(NamedTensors inputs, std::vector<Timing>* timings) {
  require_no_state(interface_.carries);
  return run_placed(std::move(inputs), timings, nullptr);
}

Session::Outputs Session::run_placed(NamedTensors inputs, std::vector<Timing>* timings,
                                     const Module::Placer& place) {
  stop_if_cancelled();
  const NamedTensors given = admitted(interface_.inputs, std::move(inputs));
  Progress progress{{shapes_of(given), model_ && !can_stay_open()}, given};
  progress.place = place;
  std::string reason;
  try {
    return run_along(progress, timings);
  } catch (const NeedsFixedShapes& failure) {
    reason = failure.reason;
  } catch (const format::Trapped&) {
    if (!model_ || progress.path.is_exact()) throw;
  }
  Progress again{{shapes_of(given), true}, given};
  again.place = place;
  if (auto seed = progress.known.extract(std::string(seed_input))) {
    again.known.insert(std::move(seed));
  }
  // If the inputs are at fault, this says so.
  Outputs outputs = run_along(again, timings);
  if (!reason.empty() && !has_given_up_opening_.exchange(true)) {
    warn("the model's shapes cannot stay open, so each new one costs a compile: " + reason);
  }
  return outputs;
}

Session::Outputs Session::run_along(Progress& progress, std::vector<Timing>* timings) {
  if (timings != nullptr) timings->clear();
  Lock lock(mutex_);
  forget_least_recent(runs_, lock);  // a run that failed has not
  for (const uint64_t run = ++runs_;; lock.lock()) {
    Entry& entry = entry_for(progress, lock);
    entry.last_run = std::max(entry.last_run, run);
    entry.depth = std::ssize(progress.path.supplied());
    const std::shared_ptr<const Module> module = entry.module;
    progress.opening = entry.opening;
    lock.unlock();

    // All the parts of a run share one seed.
    const std::string seed(seed_input);
    if (std::ranges::count(module->inputs(), seed, &Port::name) > 0 &&
        !progress.known.contains(seed)) {
      progress.known.emplace(seed, seeds_->next());
    }
    Outputs outputs =
        run_part(*module, progress.known, progress.lengths,
                 timings != nullptr ? &timings->emplace_back(Timing{module}).steps : nullptr,
                 progress.place);
    const std::string& needed_value = module->model().needed_value;
    if (needed_value.empty()) {
      lock.lock();
      forget_least_recent(run, lock);
      count_run(progress);
      lock.unlock();  // this may be the module's last owner
      return outputs;
    }
    progress.known.insert(outputs.begin(), outputs.end());
    progress.path.pass(module->model(), cuda::on_host(progress.known.at(needed_value)));
  }
}

const Module* Session::only_variant() const {
  const auto kept = std::ranges::find(entries_, true, &Entry::is_kept);
  const bool is_alone = std::ranges::count(entries_, true, &Entry::is_kept) == 1;
  return is_alone && !kept->module->model().domain ? kept->module.get() : nullptr;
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
