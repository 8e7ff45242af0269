#include "compile/venue.h"

#include <limits>

#include "runtime/drivers.h"
#include "support/this_process.h"

namespace veritune {
namespace {

/// A model that agents keep while this object lives. One that is lost gets it again.
class RemoteModel {
 public:
  RemoteModel(std::shared_ptr<Stations> stations, std::shared_ptr<const Artifact> artifact)
      : stations_(std::move(stations)), artifact_(std::move(artifact)) {}
  RemoteModel(const RemoteModel&) = delete;
  RemoteModel& operator=(const RemoteModel&) = delete;
  ~RemoteModel() { stations_->drop(id_); }

  std::vector<Tensor> run(std::span<const Tensor> inputs, std::vector<StepTime>* times) const {
    if (forks_ != fork_count()) {
      throw DeviceError(
          "a module on another device cannot be used in the child of a fork; load it there");
    }
    protocol::RunModelT request;
    request.runs = {protocol::to_message({inputs.begin(), inputs.end()})};
    request.id = id_;
    request.is_timed = times != nullptr;
    const protocol::ReplyT reply = stations_->use([&](Station& station) {
      // The inputs may keep a loop going for any time.
      return despite_a_kill([&] {
        return station.agent.run_model(request, artifact_, std::numeric_limits<double>::infinity());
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
    return protocol::from_message(*reply.runs[0], format::to_signature(artifact_->model().outputs));
  }

 private:
  std::shared_ptr<Stations> stations_;
  std::shared_ptr<const Artifact> artifact_;
  uint64_t id_ = new_agent_id();
  uint64_t forks_ = fork_count();
};

}  // namespace

Venue::Venue(const CompileOptions& options)
    : options_(options.for_processor()), workspace_(std::make_shared<Workspace>(options.threads)) {}

const std::shared_ptr<Stations>& Venue::remote() {
  const std::scoped_lock lock(mutex_);
  if (!remote_) remote_ = std::make_shared<Stations>(options_);
  return remote_;
}

int Venue::threads() {
  return is_local() ? workspace_->threads() : remote()->machine().threads;
}

Machine Venue::processor() {
  return is_local() ? host_machine(threads()) : remote()->machine();
}

std::vector<Accelerator> Venue::accelerators(Api api) {
  if (is_local()) return describe_devices(api);
  return remote()->use([&](Station& station) { return station.agent.list_accelerators(api); });
}

std::shared_ptr<Module> Venue::open(const std::shared_ptr<const Artifact>& artifact) {
  if (is_local() || artifact->model().outputs.empty()) {
    return std::make_shared<Module>(artifact, workspace_);
  }
  const auto model = std::make_shared<const RemoteModel>(remote(), artifact);
  return std::make_shared<Module>(
      artifact, [model](std::span<const Tensor> inputs, std::vector<StepTime>* times) {
        return model->run(inputs, times);
      });
}

}  // namespace veritune
