#include "session/executor.h"

#include <limits>

#include "runtime/drivers.h"
#include "support/on_exit.h"
#include "support/os/this_process.h"

namespace veritune {

/// An agent serves one request at a time, so a run that finds them all busy starts more.
class Executor::Connections {
 public:
  explicit Connections(CompileOptions options) : options_(std::move(options)), first_(options_) {}

  const Machine& machine() const { return first_.machine(); }

  template <class Work>
  auto use(const Work& work) {
    if (const OnExit leave([&] { --users_; }); users_++ < first_.size()) return first_.use(work);
    // The first ones hold the devices' turns already.
    return more_.take([&] { return connect(); })->devices->use(work);
  }

  void drop(uint64_t id) {
    first_.drop(id);
    const std::scoped_lock lock(mutex_);
    for (const std::weak_ptr<DevicePool>& other : others_) {
      if (const std::shared_ptr<DevicePool> devices = other.lock()) devices->drop(id);
    }
  }

 private:
  struct Connection {
    std::shared_ptr<DevicePool> devices;
  };

  std::unique_ptr<Connection> connect() {
    const auto devices = std::make_shared<DevicePool>(options_, false);
    const std::scoped_lock lock(mutex_);
    std::erase_if(others_, [](const auto& other) { return other.expired(); });
    others_.push_back(devices);
    return std::make_unique<Connection>(Connection{devices});
  }

  CompileOptions options_;
  DevicePool first_;
  std::atomic<size_t> users_ = 0;  ///< of the first
  ObjectPool<Connection> more_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<DevicePool>> others_;  ///< idle or not
};

/// A model that agents keep while this object lives. One that is lost gets it again.
class Executor::RemoteModel {
 public:
  RemoteModel(std::shared_ptr<Connections> connections, std::shared_ptr<const Artifact> artifact)
      : connections_(std::move(connections)), artifact_(std::move(artifact)) {}
  RemoteModel(const RemoteModel&) = delete;
  RemoteModel& operator=(const RemoteModel&) = delete;
  ~RemoteModel() {
    if (forks_ == fork_count()) connections_->drop(id_);
  }

  std::vector<Tensor> run(std::span<const Tensor> inputs, std::vector<StepTime>* times,
                          const Shape& lengths) const {
    if (forks_ != fork_count()) {
      throw DeviceError(
          "a module on another device cannot be used in the child of a fork; load it there");
    }
    protocol::RunModelT request;
    request.runs = {protocol::to_message({inputs.begin(), inputs.end()})};
    request.id = id_;
    request.lengths = lengths;
    request.is_timed = times != nullptr;
    const protocol::ReplyT reply = connections_->use([&](DeviceWorker& worker) {
      // The inputs may keep a loop going for any time.
      return despite_a_kill([&] {
        return worker.agent.run_model(request, artifact_, std::numeric_limits<double>::infinity());
      });
    });
    if (reply.fault != format::Fault::none) throw DeviceError("veritune-agent: {}", reply.detail);
    if (reply.runs.at(0)->tensors.empty()) throw InputError("{}", reply.detail);
    if (times != nullptr) {
      times->clear();
      for (size_t step = 0; step < artifact_->model().steps.size(); ++step) {
        times->push_back({reply.launches.at(step), reply.seconds.at(step)});
      }
    }
    const format::ModelT& model = artifact_->model();
    const format::Numbers numbers(model.formulas, lengths.empty() ? model.lengths : lengths);
    return protocol::from_message(*reply.runs[0], format::to_signature(model.outputs, numbers));
  }

 private:
  std::shared_ptr<Connections> connections_;
  std::shared_ptr<const Artifact> artifact_;
  uint64_t id_ = new_agent_id();
  uint64_t forks_ = fork_count();
};

Executor::Executor(const CompileOptions& options)
    : options_(options.for_processor()), workspace_(std::make_shared<Workspace>(options.threads)) {}

const std::shared_ptr<Executor::Connections>& Executor::remote() {
  const std::scoped_lock lock(mutex_);
  if (!remote_) remote_ = std::make_shared<Connections>(options_);
  return remote_;
}

int Executor::threads() {
  return is_local() ? workspace_->threads() : remote()->machine().threads;
}

Machine Executor::processor() {
  return is_local() ? host_machine(threads()) : remote()->machine();
}

std::vector<Accelerator> Executor::accelerators(Api api) {
  if (is_local()) return describe_devices(api);
  return remote()->use([&](DeviceWorker& worker) { return worker.agent.list_accelerators(api); });
}

std::shared_ptr<Module> Executor::open(const std::shared_ptr<const Artifact>& artifact) {
  if (is_local() || artifact->model().outputs.empty()) {
    return std::make_shared<Module>(artifact, workspace_);
  }
  const auto model = std::make_shared<const RemoteModel>(remote(), artifact);
  return std::make_shared<Module>(
      artifact, [model](std::span<const Tensor> inputs, std::vector<StepTime>* times,
                        const Shape& lengths) { return model->run(inputs, times, lengths); });
}

}  // namespace veritune
