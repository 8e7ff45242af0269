#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "check/probes.h"
#include "check/verdict.h"
#include "device/agent.h"

namespace veritune {

/// Code, and the probes of the kernel that it claims to compute.
struct Candidate {
  std::shared_ptr<const ProbeSet> probes;
  std::shared_ptr<format::CodeT> code;
};

struct Race {
  Verdict verdict;
  std::vector<std::vector<double>> seconds;  ///< by candidate, then by round; empty if rejected
};

/// Runs candidates in the agent and passes verdicts on them.
class Checker {
 public:
  /// `yardstick` makes a single-task kernel that runs near a core's peak. A trial may take
  /// `time_limit` seconds, and more in proportion to its work.
  Checker(Agent& agent, std::function<Candidate()> yardstick, double time_limit);

  /// The check that code passes before it ships: every probe, in at least `shipping_launches`.
  Verdict check(const Candidate& candidate);

  /// Times candidates in turns, on their first probe. Every launch is checked, and one wrong launch
  /// voids the race.
  Race race(const std::vector<Candidate>& candidates, int rounds, bool cold_weights);

 private:
  Race run(const std::vector<Candidate>& candidates, int rounds, protocol::Purpose purpose);
  Race run_within_peak(const std::vector<Candidate>& candidates, int rounds,
                       protocol::Purpose purpose);
  void measure_peak();

  Agent& agent_;
  std::function<Candidate()> make_yardstick_;
  std::optional<Candidate> yardstick_;
  double time_limit_;
  double peak_ = 0;  ///< floating-point operations per second, of all threads together
};

}  // namespace veritune
