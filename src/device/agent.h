#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "device/protocol.h"
#include "support/machine.h"
#include "support/process.h"

namespace veritune {

/// The agent crashed, or was ended for passing its time limit.
class AgentLost : public DeviceError {
 public:
  AgentLost(bool timed_out, const std::string& how)
      : DeviceError("{}", how), timed_out_(timed_out) {}
  bool timed_out() const { return timed_out_; }

 private:
  bool timed_out_;
};

/// A person ended the agent, or the system did for want of memory. That says nothing about code.
class AgentKilled : public DeviceError {
  using DeviceError::DeviceError;
};

/// Makes the requests again, once, if the agent is killed during them.
template <class Requests>
auto despite_a_kill(Requests requests) {
  try {
    return requests();
  } catch (const AgentKilled&) {
    return requests();
  }
}

/// The host's end of a veritune-agent, in which unchecked code runs. When it has been lost or
/// stopped, the next request starts another.
class Agent {
 public:
  explicit Agent(int threads);

  const Machine& machine() const { return machine_; }
  std::vector<Accelerator> list_accelerators();
  /// From now on, trials run there.
  void use(const Accelerator& accelerator);

  /// Sends the probes, unless this agent has them already.
  void install(const protocol::InstallT& probes);
  void drop(uint64_t id);

  /// Any request may throw AgentLost or AgentKilled. A trial's `seconds` are for each build and
  /// each launch.
  protocol::ReplyT trial(const protocol::TrialT& trial, double seconds);
  protocol::ReplyT run_model(const protocol::RunModelT& runs, std::span<const std::byte> artifact,
                             double seconds);

  void stop();

 private:
  void start();
  void greet();

  template <class Command>
  protocol::ReplyT request(const Command& command, double seconds,
                           std::optional<std::span<const std::byte>> attachment = std::nullopt);

  Machine machine_;
  std::unique_ptr<Process> process_;
  std::set<uint64_t> installed_;
};

}  // namespace veritune
