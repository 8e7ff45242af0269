#include "check/checker.h"

#include <algorithm>
#include <utility>

namespace veritune {
namespace {

using protocol::Fault;
using protocol::Purpose;

/// A trial gets the time limit once more for each such amount of work.
constexpr double work_per_time_limit = 2e8;

Verdict verdict_of(const protocol::ReplyT& reply) {
  switch (reply.fault) {
    case Fault::none: return {};
    case Fault::wrong_output: return Verdict::rejected(rejection::wrong_output, reply.detail);
    case Fault::stray_write: return Verdict::rejected(rejection::stray_write, reply.detail);
    case Fault::input_modified: return Verdict::rejected(rejection::input_modified, reply.detail);
    case Fault::error: break;
  }
  // The agent is out of memory, say. That is no verdict on the kernel.
  throw DeviceError("veritune-agent: {}", reply.detail);
}

Race race_of(const protocol::ReplyT& reply, size_t candidates) {
  Race race{verdict_of(reply), {}};
  if (!race.verdict.passed()) return race;
  race.seconds.resize(candidates);
  for (size_t i = 0; i < reply.seconds.size(); ++i) {
    race.seconds[i % candidates].push_back(reply.seconds[i]);
  }
  return race;
}

}  // namespace

Checker::Checker(Agent& agent, std::function<Candidate()> yardstick, double time_limit)
    : agent_(agent), make_yardstick_(std::move(yardstick)), time_limit_(time_limit) {}

Race Checker::run(const std::vector<Candidate>& candidates, int rounds, Purpose purpose) {
  protocol::TrialT trial;
  trial.rounds = rounds;
  trial.purpose = purpose;
  double limit = time_limit_;
  for (const auto& [probes, code] : candidates) {
    protocol::EntryT& entry = *trial.entries.emplace_back(std::make_shared<protocol::EntryT>());
    entry.probes = probes->contents.id;
    entry.code = code;
    limit += time_limit_ * rounds * probes->work / work_per_time_limit;
  }
  const auto attempt = [&](double seconds) {
    return despite_a_kill([&] {
      for (const Candidate& candidate : candidates) agent_.install(candidate.probes->contents);
      return agent_.trial(trial, seconds);
    });
  };
  // The machine may have stalled, so a time-out gets a second chance. A crash does not.
  for (bool is_last = false;; is_last = true) {
    try {
      const protocol::ReplyT reply = attempt(is_last ? 2 * limit : limit);
      // After a fault, nothing in the agent's memory can be trusted.
      if (reply.fault != Fault::none) agent_.stop();
      return race_of(reply, candidates.size());
    } catch (const AgentLost& lost) {
      if (!lost.timed_out()) return {Verdict::rejected(rejection::crash, lost.what()), {}};
      if (is_last) return {Verdict::rejected(rejection::timeout, lost.what()), {}};
    }
  }
}

Race Checker::run_within_peak(const std::vector<Candidate>& candidates, int rounds,
                              Purpose purpose) {
  Race race = run(candidates, rounds, purpose);
  for (size_t i = 0; i < race.seconds.size(); ++i) {
    const double speed = candidates[i].probes->operations / std::ranges::min(race.seconds[i]);
    // The peak may have been measured while the machine was busy.
    if (speed > 2 * peak_) measure_peak();
    if (speed > 2 * peak_) {
      return {Verdict::rejected(
                  rejection::too_fast,
                  fmt::format("its time implies {:.0f} GFLOPS on a device that peaks at {:.0f}",
                              speed / 1e9, peak_ / 1e9)),
              {}};
    }
  }
  return race;
}

Verdict Checker::check(const Candidate& candidate) {
  const auto probes = static_cast<int>(candidate.probes->contents.probes.size());
  return run_within_peak({candidate}, std::max(probes, shipping_launches), Purpose::check).verdict;
}

Race Checker::race(const std::vector<Candidate>& candidates, int rounds, bool cold_weights) {
  return run_within_peak(candidates, rounds, cold_weights ? Purpose::time_cold : Purpose::time);
}

void Checker::measure_peak() {
  if (!yardstick_) yardstick_ = make_yardstick_();
  const Race race = run({*yardstick_}, 4 * shipping_launches, Purpose::check);
  if (!race.verdict.passed()) {
    throw DeviceError("cannot measure the device's peak: {}: {}", race.verdict.outcome,
                      race.verdict.detail);
  }
  const double per_core = yardstick_->probes->operations / std::ranges::min(race.seconds[0]);
  peak_ = std::max(peak_, per_core * agent_.machine().threads);
}

}  // namespace veritune
