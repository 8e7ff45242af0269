#include "device/agent/server.h"

#include <algorithm>
#include <optional>
#include <set>

#include "device/agent/driver.h"
#include "device/agent/processor.h"
#include "device/agent/rig.h"
#include "runtime/module.h"
#include "support/version.h"

namespace veritune::agent {
namespace {

using protocol::Fault;
using protocol::ReplyT;

class Server {
 public:
  Server(const Channel& channel, const protocol::HelloT& hello)
      : channel_(channel), machine_(host_machine(resolve_threads(hello.threads))) {
    if (hello.version != version) {
      throw DeviceError("the agent is release {}, but its host is {}", version, hello.version);
    }
    if (hello.accelerator.empty()) {
      processor_.emplace(machine_);
    } else {
      driver_.emplace(opencl::find_device(hello.accelerator, hello.driver));
    }
  }

  ReplyT describe() const {
    ReplyT reply;
    reply.machine =
        format::make<protocol::MachineT>(machine_.name, std::string(traits_of(machine_.isa).name),
                                         machine_.l1, machine_.l2, machine_.l3);
    return reply;
  }

  ReplyT obey(protocol::CommandUnion& command) {
    if (const auto* trial = command.AsTrial()) return run_trial(*trial);
    if (const auto* runs = command.AsRunModel()) return run_model(*runs);
    if (command.AsListAccelerators() != nullptr) return list_accelerators();
    if (auto* install = command.AsInstall()) {
      const uint64_t id = install->id;
      rigs_.insert_or_assign(id, Rig(std::move(*install), driver_ ? &driver_->queue() : nullptr,
                                     Crew(processor_ ? &processor_->pool() : nullptr)));
    } else if (const auto* drop = command.AsDrop()) {
      rigs_.erase(drop->id);
    } else {
      throw DeviceError("the request is not understood");
    }
    return {};
  }

 private:
  static ReplyT list_accelerators() {
    ReplyT reply;
    for (const Accelerator& device : opencl::describe_devices()) {
      reply.accelerators.push_back(protocol::from_accelerator(device));
    }
    return reply;
  }

  /// Restarts the host's time limit, which is for one step of a trial. It is sent seldom enough not
  /// to disturb the timing.
  void show_progress() {
    if (since_progress_.seconds() < 0.05) return;
    channel_.send({});
    since_progress_ = {};
  }

  Launcher load(const format::CodeT& code) {
    if (driver_ && format::is_offloaded(code)) return driver_->load(code);
    if (processor_ && !format::is_offloaded(code)) return processor_->load(code);
    throw DeviceError("a trial has code for another device");
  }

  ReplyT run_trial(const protocol::TrialT& trial) {
    since_progress_ = {};
    std::vector<Launcher> kernels;
    std::set<uint64_t> used;
    for (const auto& entry : trial.entries) {
      kernels.push_back(load(*entry->code));
      used.insert(entry->probes);
      show_progress();
    }

    std::optional<ThreadPool::Series> series;
    if (processor_) series.emplace(processor_->pool());
    ReplyT reply;
    const size_t count = kernels.size();
    reply.seconds.resize(trial.rounds * count);
    for (int round = 0; round < trial.rounds; ++round) {
      for (size_t turn = 0; turn < count; ++turn) {
        const size_t i = round % 2 == 0 ? turn : count - 1 - turn;  // neither is always first
        const protocol::EntryT& entry = *trial.entries[i];
        reply.seconds[round * count + i] =
            rigs_.at(entry.probes).launch(*entry.code, kernels[i], round, trial.purpose);
        show_progress();
      }
    }
    for (const uint64_t id : used) reply.check_seconds += rigs_.at(id).finish_trial();
    return reply;
  }

  ReplyT run_model(const protocol::RunModelT& request) const {
    const Module module(decode_artifacts(channel_.receive()).front(), machine_.threads);
    ReplyT reply;
    for (const auto& run : request.runs) {
      const std::vector<Tensor> inputs = protocol::from_message(*run, module.inputs());
      try {
        reply.runs.push_back(protocol::to_message(module.run_in_order(inputs)));
      } catch (const InputError& refusal) {
        reply.runs.push_back(protocol::to_message({}));
        if (reply.detail.empty()) reply.detail = refusal.what();
      }
    }
    return reply;
  }

  const Channel& channel_;
  Machine machine_;
  std::optional<Processor> processor_;
  std::optional<Driver> driver_;
  Stopwatch since_progress_;
  std::map<uint64_t, Rig> rigs_;
};

ReplyT failure(Fault fault, const std::exception& cause) {
  ReplyT reply;
  reply.fault = fault;
  reply.detail = cause.what();
  return reply;
}

}  // namespace

void serve(const Channel& channel) {
  std::optional<Server> server;
  const auto answer = [&](const Pages& frame) {
    try {
      const auto request = format::decode<protocol::RequestT>(frame.bytes());
      if (!request) throw DeviceError("the request is damaged");
      if (const auto* hello = request->command.AsHello()) {
        return server.emplace(channel, *hello).describe();
      }
      if (!server) throw DeviceError("the first request must be Hello");
      return server->obey(request->command);
    } catch (const Faulty& faulty) {
      ReplyT reply = failure(faulty.fault, faulty);
      reply.probe = faulty.probe;
      reply.element = faulty.element;
      return reply;
    } catch (const opencl::BuildFailure& error) {
      return failure(Fault::build_failed, error);
    } catch (const opencl::OverLimit& error) {
      return failure(Fault::over_limit, error);
    } catch (const opencl::Failure& error) {
      return failure(error.is_exhaustion() ? Fault::error : Fault::launch_failed, error);
    } catch (const std::exception& error) {
      return failure(Fault::error, error);
    }
  };
  try {
    while (true) channel.send(format::bytes_of(format::encode(answer(channel.receive()))));
  } catch (const ChannelError&) {
    return;
  }
}

}  // namespace veritune::agent
