#include "tune/trial_pipeline.h"

#include <algorithm>
#include <thread>

#include "support/os/this_process.h"

namespace veritune {
namespace {

/// A command such as an emulator runs on this machine's processors.
bool measures_here(const Address& address) {
  return address.is_local() || address.transport == Transport::exec;
}

}  // namespace

size_t batch_size() {
  return std::min(available_processors(), 8);
}

TrialPipeline::RunningJob::RunningJob(Job started)
    : job(std::move(started)), work([this] {
        job.tuner->build(job.trial);
        job.tuner->measure(job.trial);
      }) {}

TrialPipeline::TrialPipeline(const CompileContext& context, Propose propose, GoOn go_on)
    : propose_(std::move(propose)),
      go_on_(std::move(go_on)),
      most_running_(measures_here(context.options().address())
                        ? 0
                        : context.device_count() +
                              std::min(batch_size(), 2 * context.device_count())) {}

/// Builds on all processors, then measures with nothing else running.
bool TrialPipeline::run_batch() {
  std::vector<Job> batch;
  while (batch.size() < 3 * batch_size()) {
    std::optional<Job> job = propose_(batch.size());
    if (!job) break;
    batch.push_back(std::move(*job));
  }
  parallel_for(batch.size(), [&](size_t i) { batch[i].tuner->build(batch[i].trial); });
  for (auto& [tuner, trial] : batch) {
    if (!tuner->refresh(trial)) continue;
    tuner->measure(trial);
    tuner->conclude(trial);
    if (!go_on_()) break;
  }
  return !batch.empty();
}

void TrialPipeline::finish_one() {
  const auto has_ended = [](const RunningJob& running) { return running.work.has_ended(); };
  while (std::ranges::none_of(running_, has_ended)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  std::list<RunningJob> landed;
  landed.splice(landed.end(), running_, std::ranges::find_if(running_, has_ended));
  RunningJob& running = landed.front();
  running.work.wait();
  running.job.tuner->conclude(running.job.trial);
  go_on_();
}

bool TrialPipeline::advance() {
  if (most_running_ == 0) return run_batch();
  while (running_.size() < most_running_) {
    std::optional<Job> job = propose_(running_.size());
    if (!job) break;
    running_.emplace_back(std::move(*job));
  }
  if (running_.empty()) return false;
  finish_one();
  return true;
}

void TrialPipeline::finish() {
  while (!running_.empty()) finish_one();
}

void TrialPipeline::salvage() {
  go_on_ = [] { return false; };
  while (!running_.empty()) {
    try {
      finish_one();
    } catch (const std::exception&) {
      continue;  // that one was cut short
    }
  }
}

}  // namespace veritune
