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

Conveyor::Flight::Flight(Job started)
    : job(std::move(started)), work([this] {
        job.task->build(job.trial);
        job.task->measure(job.trial);
      }) {}

Conveyor::Conveyor(const Workbench& bench, Propose propose, GoOn go_on)
    : propose_(std::move(propose)),
      go_on_(std::move(go_on)),
      most_flights_(measures_here(bench.options().address())
                        ? 0
                        : bench.device_count() + std::min(batch_size(), 2 * bench.device_count())) {
}

/// Builds on all processors, then measures with nothing else running.
bool Conveyor::run_batch() {
  std::vector<Job> batch;
  while (batch.size() < 3 * batch_size()) {
    std::optional<Job> job = propose_(batch.size());
    if (!job) break;
    batch.push_back(std::move(*job));
  }
  parallel_for(batch.size(), [&](size_t i) { batch[i].task->build(batch[i].trial); });
  for (auto& [task, trial] : batch) {
    if (!task->refresh(trial)) continue;
    task->measure(trial);
    task->conclude(trial);
    if (!go_on_()) break;
  }
  return !batch.empty();
}

void Conveyor::land_one() {
  const auto has_ended = [](const Flight& flight) { return flight.work.has_ended(); };
  while (std::ranges::none_of(flights_, has_ended)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  std::list<Flight> landed;
  landed.splice(landed.end(), flights_, std::ranges::find_if(flights_, has_ended));
  Flight& flight = landed.front();
  flight.work.wait();
  flight.job.task->conclude(flight.job.trial);
  go_on_();
}

bool Conveyor::advance() {
  if (most_flights_ == 0) return run_batch();
  while (flights_.size() < most_flights_) {
    std::optional<Job> job = propose_(flights_.size());
    if (!job) break;
    flights_.emplace_back(std::move(*job));
  }
  if (flights_.empty()) return false;
  land_one();
  return true;
}

void Conveyor::finish() {
  while (!flights_.empty()) land_one();
}

void Conveyor::salvage() {
  go_on_ = [] { return false; };
  while (!flights_.empty()) {
    try {
      land_one();
    } catch (const std::exception&) {
      continue;  // that one was cut short
    }
  }
}

}  // namespace veritune
