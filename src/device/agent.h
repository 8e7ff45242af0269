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

/// The agent ended before it answered.
class AgentLost : public DeviceError {
 public:
  enum class Cause : uint8_t {
    crash,
    timeout,
    killed,  ///< from outside: by a person, or for want of memory
  };

  AgentLost(Cause cause, const std::string& how) : DeviceError("{}", how), cause_(cause) {}
  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

/// The host's end of a veritune-agent, in which unchecked code runs. When it has been lost or
/// stopped, the next request starts another.
class Agent {
 public:
  explicit Agent(int threads);

  const Machine& machine() const { return machine_; }

  /// Sends the probes, unless this agent has them already.
  void install(const protocol::InstallT& probes);
  void drop(uint64_t id);

  /// These throw AgentLost.
  protocol::ReplyT trial(protocol::TrialT trial, double seconds);
  protocol::ReplyT run_model(protocol::RunModelT runs, std::span<const std::byte> artifact,
                             double seconds);

  void stop();

 private:
  void start();

  template <class Command>
  protocol::ReplyT request(Command command, double seconds,
                           std::optional<std::span<const std::byte>> attachment = std::nullopt);

  Machine machine_;
  std::unique_ptr<Process> process_;
  std::set<uint64_t> installed_;
};

}  // namespace veritune
