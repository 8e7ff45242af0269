#include "runtime/module.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>

#include "support/clock.h"
#include "support/machine.h"

namespace veritune {
namespace {

/// Changes in the child of a fork. A process id could come round again.
uint64_t fork_count() {
  static std::atomic<uint64_t> count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

float* floats(std::byte* memory) {
  return reinterpret_cast<float*>(memory);
}

}  // namespace

/// Everything that a run writes to. The child of a fork has none of its parent's threads, and may
/// find the mutex held by one, so it abandons the workspace and makes another.
struct Module::Workspace {
  Workspace(const format::ModelT& model, int threads)
      : pool(threads), arena(model.arena * sizeof(float)) {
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
};

Module::Module(std::shared_ptr<const Artifact> artifact, int threads)
    : artifact_(std::move(artifact)),
      inputs_(format::to_signature(artifact_->model().inputs)),
      outputs_(format::to_signature(artifact_->model().outputs)),
      threads_(resolve_threads(threads)) {
  const format::ModelT& model = artifact_->model();
  require_host_support(model.isa);
  fork_count();  // counts from now on
  kernels_.reserve(model.kernels.size());
  for (const auto& kernel : model.kernels) kernels_.emplace_back(*kernel->code);
}

Module::~Module() {
  const Workspace* own = workspace_;
  if (own != nullptr && own->forks == fork_count()) delete own;
}

Module::Workspace& Module::workspace() const {
  Workspace* current = workspace_;
  if (current != nullptr && current->forks == fork_count()) return *current;
  auto fresh = std::make_unique<Workspace>(artifact_->model(), threads_);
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
  for (const auto& step : artifact_->model().steps) {
    const Stopwatch stopwatch;
    std::ranges::transform(step->slots, work.buffers.begin(),
                           [&](const format::Slot& slot) { return base_of(slot) + slot.offset(); });
    kernels_.at(step->kernel).launch(work.pool, work.buffers.data(), work.scratch);
    if (step_seconds != nullptr) step_seconds->push_back(stopwatch.seconds());
  }
  return named;
}

}  // namespace veritune
