#include "device/agent/server.h"

#include <algorithm>
#include <optional>
#include <set>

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
      : channel_(channel),
        machine_(host_machine(resolve_threads(hello.threads))),
        pool_(machine_.threads),
        caches_(pool_, machine_) {
    if (hello.version != version) {
      throw DeviceError("the agent is release {}, but its host is {}", version, hello.version);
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
    if (auto* install = command.AsInstall()) {
      const uint64_t id = install->id;
      rigs_.insert_or_assign(id, Rig(std::move(*install)));
    } else if (const auto* drop = command.AsDrop()) {
      rigs_.erase(drop->id);
    } else {
      throw DeviceError("the request is not understood");
    }
    return {};
  }

 private:
  ReplyT run_trial(const protocol::TrialT& trial) {
    std::vector<LoadedKernel> kernels;
    std::vector<std::vector<Guarded>> scratch;
    std::set<uint64_t> used;
    for (const auto& entry : trial.entries) {
      kernels.emplace_back(*entry->code);
      scratch.emplace_back();
      for (int thread = 0; thread < pool_.threads(); ++thread) {
        scratch.back().emplace_back(entry->code->scratch, probe::Poison::scratch_guard);
      }
      used.insert(entry->probes);
    }

    ReplyT reply;
    const size_t count = kernels.size();
    reply.seconds.resize(trial.rounds * count);
    for (int round = 0; round < trial.rounds; ++round) {
      for (size_t turn = 0; turn < count; ++turn) {
        const size_t i = round % 2 == 0 ? turn : count - 1 - turn;  // neither is always first
        const protocol::EntryT& entry = *trial.entries[i];
        reply.seconds[round * count + i] =
            rigs_.at(entry.probes)
                .launch(*entry.code, kernels[i], round, trial.purpose, pool_, caches_, scratch[i]);
      }
    }
    for (const uint64_t id : used) rigs_.at(id).finish_trial();
    for (const std::vector<Guarded>& buffers : scratch) {
      if (!std::ranges::all_of(buffers, &Guarded::guards_are_intact)) {
        throw Faulty(Fault::stray_write, "it wrote outside its scratch");
      }
    }
    return reply;
  }

  ReplyT run_model(const protocol::RunModelT& request) const {
    const Module module(std::make_shared<const Artifact>(channel_.receive()), machine_.threads);
    ReplyT reply;
    for (const auto& run : request.runs) {
      NamedTensors inputs;
      for (const auto& [name, type] : module.inputs()) {
        const std::vector<float>& values = run->tensors.at(inputs.size())->values;
        inputs[name] = Tensor::of(type.shape, values);
      }
      const NamedTensors outputs = module.run(inputs);
      protocol::TensorsT& results =
          *reply.runs.emplace_back(std::make_shared<protocol::TensorsT>());
      for (const Port& port : module.outputs()) {
        results.tensors.push_back(protocol::values_of(outputs.at(port.name)));
      }
    }
    return reply;
  }

  const Channel& channel_;
  Machine machine_;
  ThreadPool pool_;
  Caches caches_;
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
      return failure(faulty.fault(), faulty);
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
