#include "runtime/module.h"

#include <algorithm>
#include <mutex>

#include "runtime/offload.h"
#include "support/clock.h"
#include "support/machine.h"
#include "support/process.h"

namespace veritune {
namespace {

float* floats(std::byte* memory) {
  return reinterpret_cast<float*>(memory);
}

}  // namespace

/// Everything that a run writes to. The child of a fork has none of its parent's threads, and may
/// find the mutex held by one, so it abandons the workspace and makes another.
struct Module::Workspace {
  Workspace(const Artifact& artifact, int threads)
      : pool(threads), arena(artifact.model().arena * sizeof(float)) {
    const format::ModelT& model = artifact.model();
    if (!model.accelerator.empty()) offload.emplace(artifact);
    int64_t most_scratch = 0;
    for (const auto& kernel : model.kernels) {
      most_scratch = std::max(most_scratch, kernel->code->scratch);
    }
    for (int thread = 0; thread < threads; ++thread) {
      scratch.push_back(floats(scratch_pages.emplace_back(most_scratch * sizeof(float)).data()));
    }
    for (const auto& step : model.steps) {
      buffers.resize(std::max(buffers.size(), step->slots.size()));
    }
  }

  ThreadPool pool;
  uint64_t forks = fork_count();
  std::mutex mutex;
  Pages arena;
  std::vector<Pages> scratch_pages;
  std::vector<float*> scratch;
  std::vector<void*> buffers;
  std::optional<Offload> offload;
};

Module::Module(std::shared_ptr<const Artifact> artifact, int threads)
    : artifact_(std::move(artifact)),
      inputs_(format::to_signature(artifact_->model().inputs)),
      outputs_(format::to_signature(artifact_->model().outputs)),
      threads_(resolve_threads(threads)) {
  const format::ModelT& model = artifact_->model();
  if (format::uses_processor(model)) require_host_support(model.isa);
  fork_count();  // counts from now on
  kernels_.resize(model.kernels.size());
  for (size_t i = 0; i < kernels_.size(); ++i) {
    const format::CodeT& code = *model.kernels[i]->code;
    if (!format::is_offloaded(code)) kernels_[i].emplace(code);
  }
  // A driver takes long to build kernels and may refuse, neither of which should wait for a run.
  if (!model.accelerator.empty()) workspace();
}

Module::~Module() {
  const Workspace* own = workspace_;
  if (own != nullptr && own->forks == fork_count()) delete own;
}

Module::Workspace& Module::workspace() const {
  Workspace* current = workspace_;
  if (current != nullptr && current->forks == fork_count()) return *current;
  auto fresh = std::make_unique<Workspace>(
      *artifact_, format::uses_processor(artifact_->model()) ? threads_ : 1);
  return workspace_.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

NamedTensors Module::run(const NamedTensors& inputs, std::vector<double>* step_seconds) const {
  const std::vector<Tensor> given = arrange(inputs_, inputs);
  std::vector<Tensor> results;
  NamedTensors named;
  for (const auto& [name, type] : outputs_) named[name] = results.emplace_back(type);

  Workspace& work = workspace();
  const auto base_of = [&](const format::Slot& slot) {
    switch (slot.space()) {
      case format::Space::input: return floats(given.at(slot.port()).bytes().data());
      case format::Space::output: return floats(results.at(slot.port()).bytes().data());
      case format::Space::weights: return artifact_->weights().data();
      case format::Space::arena: return floats(work.arena.data());
    }
    throw InputError("the artifact names an unknown memory space");
  };
  if (step_seconds != nullptr) step_seconds->clear();
  const std::scoped_lock lock(work.mutex);
  std::optional<Offload>& offload = work.offload;
  if (offload) offload->send_inputs(base_of);
  const auto& steps = artifact_->model().steps;
  for (size_t number = 0; number < steps.size(); ++number) {
    const Stopwatch stopwatch;
    const format::StepT& step = *steps[number];
    const std::optional<LoadedKernel>& native = kernels_.at(step.kernel);
    const auto run_here = [&] {
      if (!native) throw InputError("the artifact has OpenCL code, but names no device");
      std::ranges::transform(step.slots, work.buffers.begin(), [&](const format::Slot& slot) {
        return base_of(slot) + slot.offset();
      });
      native->launch(work.pool, work.buffers.data(), work.scratch);
    };
    if (!offload) {
      run_here();
    } else if (native) {
      offload->around_host_step(number, base_of, run_here);
    } else {
      offload->launch(number);
      if (step_seconds != nullptr) offload->wait();
    }
    if (step_seconds != nullptr) step_seconds->push_back(stopwatch.seconds());
  }
  if (offload) offload->fetch_outputs(base_of);
  return named;
}

}  // namespace veritune
