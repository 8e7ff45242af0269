#include "device/agent.h"

#include <csignal>
#include <utility>

#include "device/channel.h"
#include "support/version.h"

namespace veritune {
namespace {

/// For requests that run no kernel.
constexpr double routine_seconds = 120;

/// It is installed beside the program or the Python extension.
std::string agent_program() {
  const std::filesystem::path beside = companion_file("veritune-agent");
  return std::filesystem::exists(beside) ? beside : beside.filename();
}

void require_success(const protocol::ReplyT& reply) {
  if (reply.fault != protocol::Fault::none) throw DeviceError("veritune-agent: {}", reply.detail);
}

/// A set of probes is too large to be copied, or moved whenever the frame has to grow.
template <class Command>
flatbuffers::DetachedBuffer frame_of(const Command& command) {
  size_t size = 4096;
  if constexpr (std::is_same_v<Command, protocol::InstallT>) {
    for (const auto& probe : command.probes) {
      size += 4096 + probe->expected.size() + sizeof(float) * probe->tolerances.size();
    }
  }
  using Table = typename Command::TableType;
  flatbuffers::FlatBufferBuilder builder = format::new_builder(size);
  builder.Finish(protocol::CreateRequest(builder, protocol::CommandTraits<Table>::enum_value,
                                         Table::Pack(builder, &command).Union()));
  return builder.Release();
}

}  // namespace

template <class Command>
protocol::ReplyT Agent::request(const Command& command, double seconds,
                                std::optional<std::span<const std::byte>> attachment) {
  const flatbuffers::DetachedBuffer frame = frame_of(command);
  try {
    const Channel channel(process_->socket(), process_->socket(), seconds);
    channel.send(format::bytes_of(frame));
    if (attachment) channel.send(*attachment);
    Pages answer = channel.receive();
    while (answer.size() == 0) {
      answer = Channel(process_->socket(), process_->socket(), seconds).receive();
    }
    const auto reply = format::decode<protocol::ReplyT>(answer.bytes());
    if (!reply) throw ChannelError(false);
    return std::move(*reply);
  } catch (const ChannelError& error) {
    const Process::Ending ending = process_->stop();
    stop();
    if (error.timed_out()) throw AgentLost(true, fmt::format("no answer in {:.3g} s", seconds));
    const std::string how = "veritune-agent ended with " + ending.description;
    if (ending.signal == SIGKILL || ending.signal == SIGTERM) throw AgentKilled("{}", how);
    throw AgentLost(false, how);
  }
}

Agent::Agent(int threads) {
  machine_.threads = resolve_threads(threads);
  despite_a_kill([&] { start(); });
}

void Agent::start() {
  if (process_) return;
  process_ = std::make_unique<Process>(std::vector{agent_program()});
  greet();
}

void Agent::greet() {
  const Accelerator device = machine_.accelerator.value_or(Accelerator());
  const protocol::ReplyT reply = request(
      protocol::HelloT{{}, std::string(version), machine_.threads, device.name, device.driver},
      routine_seconds);
  if (reply.fault != protocol::Fault::none) stop();
  require_success(reply);
  const std::optional<Isa> isa = reply.machine ? isa_named(reply.machine->isa) : std::nullopt;
  if (!isa) throw DeviceError("veritune-agent did not describe its machine");
  const protocol::MachineT& found = *reply.machine;
  machine_ = {found.name, *isa,     machine_.threads,    found.l1,
              found.l2,   found.l3, machine_.accelerator};
}

std::vector<Accelerator> Agent::list_accelerators() {
  const protocol::ReplyT reply = despite_a_kill([&] {
    start();
    return request(protocol::ListAcceleratorsT(), routine_seconds);
  });
  require_success(reply);
  std::vector<Accelerator> found;
  for (const auto& device : reply.accelerators) found.push_back(protocol::to_accelerator(*device));
  return found;
}

void Agent::use(const Accelerator& accelerator) {
  machine_.accelerator = accelerator;
  installed_.clear();
  despite_a_kill([&] { process_ ? greet() : start(); });
}

void Agent::stop() {
  process_.reset();
  installed_.clear();
}

void Agent::install(const protocol::InstallT& probes) {
  if (installed_.contains(probes.id)) return;
  start();
  require_success(request(probes, routine_seconds));
  installed_.insert(probes.id);
}

void Agent::drop(uint64_t id) {
  despite_a_kill([&] {
    if (installed_.erase(id) != 0) {
      require_success(request(protocol::DropT{{}, id}, routine_seconds));
    }
  });
}

protocol::ReplyT Agent::trial(const protocol::TrialT& trial, double seconds) {
  start();
  return request(trial, seconds);
}

protocol::ReplyT Agent::run_model(const protocol::RunModelT& runs,
                                  std::span<const std::byte> artifact, double seconds) {
  start();
  return request(runs, seconds, artifact);
}

}  // namespace veritune
