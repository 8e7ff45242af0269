#include "compile/workbench.h"

#include <utility>

#include "codegen/codegen.h"
#include "graph/builder.h"
#include "graph/text.h"
#include "schedule/lower.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/text.h"
#include "support/version.h"

namespace veritune {
namespace {

CompileOptions validated(CompileOptions options) {
  require_known_target(options.target);
  return options;
}

std::shared_ptr<format::PackingT> to_format(const std::optional<Packing>& packing, int64_t size) {
  if (!packing) return format::make<format::PackingT>(Shape{size}, Shape{1});
  Shape strides;
  for (size_t axis = 0; axis < packing->shape.size(); ++axis) {
    strides.push_back(packing->source.coefficient(axis));
  }
  return format::make<format::PackingT>(packing->shape, strides, packing->source.constant());
}

Code generate(const Kernel& kernel, const Lowered& lowered, Isa isa) {
  const loop::Function& function = lowered.function;
  Code code = std::make_shared<format::CodeT>();
  code->library = codegen::build_library(function, isa);
  code->tasks = function.task_count;
  code->scratch = function.scratch_size;
  for (const ValueId input : kernel.graph.inputs()) {
    code->packings.push_back(to_format(lowered.packings[code->packings.size()],
                                       element_count(kernel.graph[input].shape())));
  }
  return code;
}

/// Covers the machine code, the launch geometry and the packing. The records add the device.
std::string verdict_key(const Kernel& kernel, const Code& code) {
  return Digest().add(digest_of(kernel)).add(format::bytes_of(format::encode(*code))).hex();
}

}  // namespace

Workbench::Workbench(CompileOptions options)
    : options_(validated(std::move(options))),
      agent_(options_.threads),
      machine_(agent_.machine()),
      records_(options_.db, {fmt::format("{} ({})", machine_.name, traits_of(machine_.isa).name),
                             machine_.threads, std::string(version)}),
      checker_(agent_, [this] { return yardstick(); }, options_.time_limit) {}

template <class Result, class Make>
Result Workbench::remembered(std::map<std::string, Result>& known, const std::string& key,
                             Make make) {
  std::unique_lock lock(memory_mutex_);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  lock.unlock();
  Result made = make();
  lock.lock();
  return known.emplace(key, std::move(made)).first->second;
}

Schedule Workbench::best_guess(const Kernel& kernel) {
  return remembered(guesses_, digest_of(kernel),
                    [&] { return Space(kernel, machine_).best_guess(); });
}

Code Workbench::build(const Kernel& kernel, const Schedule& schedule) const {
  Lowered lowered = lower(kernel, schedule);
  if (options_.after_lowering) options_.after_lowering(kernel, schedule, lowered.function);
  return generate(kernel, lowered, machine_.isa);
}

std::shared_ptr<const ProbeSet> Workbench::probes(const Kernel& kernel) {
  return remembered(probes_, digest_of(kernel), [&] {
    std::shared_ptr<const ProbeSet> set = make_probes(kernel);
    if (set->hidden > 0) {
      warn(fmt::format("in the kernel {}, a clamp hides {} elements from every probe",
                       quote(describe(kernel)), set->hidden));
    }
    return set;
  });
}

void Workbench::release_probes(const Kernel& kernel) {
  const std::scoped_lock lock(memory_mutex_, device_mutex_);
  if (const auto entry = probes_.extract(digest_of(kernel))) {
    agent_.drop(entry.mapped()->contents.id);
  }
}

Verdict Workbench::check(const Kernel& kernel, const Code& code) {
  const std::string key = verdict_key(kernel, code);
  return remembered(verdicts_, key, [&]() -> Verdict {
    if (const auto stored = options_.recheck ? std::nullopt : records_.verdict(key)) {
      return {stored->outcome, stored->detail + " (recorded earlier; veritune check repeats it)"};
    }
    const Candidate candidate{probes(kernel), code};
    std::unique_lock lock(device_mutex_);
    Verdict verdict = checker_.check(candidate);
    lock.unlock();
    if (verdict.passed()) {
      verdict.detail = fmt::format("{} probes, {} exact", candidate.probes->contents.probes.size(),
                                   candidate.probes->exact_count());
    }
    if (verdict.is_lasting()) records_.set_verdict(key, {verdict.outcome, verdict.detail});
    return verdict;
  });
}

void Workbench::condemn(const Kernel& kernel, const Code& code, const Verdict& verdict) {
  const std::string key = verdict_key(kernel, code);
  if (verdict.is_lasting()) records_.set_verdict(key, {verdict.outcome, verdict.detail});
  const std::scoped_lock lock(memory_mutex_);
  verdicts_[key] = verdict;
}

Race Workbench::race(const std::vector<Candidate>& candidates, int rounds, bool cold_weights) {
  const std::scoped_lock lock(device_mutex_);
  return checker_.race(candidates, rounds, cold_weights);
}

/// A matrix product whose weights stay in the first cache, as a single task.
Candidate Workbench::yardstick() const {
  const IsaTraits& isa = traits_of(machine_.isa);
  const StageSchedule tile{
      .lanes = isa.lanes, .vectors = isa.registers / 8, .rows = 6, .unroll = 2};
  const int64_t rows = 384;
  const int64_t terms = 96;
  const int64_t columns = int64_t{tile.lanes} * tile.vectors;
  const Access axes = identity_access(3);
  Builder builder;
  const Value product = builder.add(Contraction{{terms}, {axes[0], axes[2]}, {axes[2], axes[1]}},
                                    {builder.input("left", {DType::float32, {rows, terms}}),
                                     builder.input("right", {DType::float32, {terms, columns}})},
                                    {DType::float32, {rows, columns}});
  builder.graph.add_output("result", product.id);
  const Kernel kernel{builder.graph, {false, true}, product.shape()};
  return {make_probes(kernel),
          generate(kernel, lower(kernel, {kernel.shape(), {tile}}), machine_.isa)};
}

std::shared_ptr<format::AnswerT> Workbench::answer(const Graph& model) {
  const std::string key = digest_of(model);
  return remembered(answers_, key, [&] {
    if (const auto stored = options_.recheck ? std::nullopt : records_.answer(key)) {
      if (auto decoded = format::decode<format::AnswerT>(as_bytes(*stored))) return decoded;
    }
    auto computed = reference_answer(model, generated_inputs(input_signature(model)));
    records_.set_answer(key, format::bytes_of(format::encode(*computed)));
    return computed;
  });
}

ModelVerdict Workbench::check_model(const Artifact& artifact, const std::vector<Tensor>& inputs,
                                    const format::AnswerT& answer) {
  const std::scoped_lock lock(device_mutex_);
  return veritune::check_model(agent_, artifact, inputs, answer);
}

}  // namespace veritune
