#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>

#include "check/kernel/checker.h"
#include "compile/context/options.h"

namespace veritune {

/// One device, ready for the options' target.
struct DeviceWorker {
  DeviceWorker(const Route& route, const CompileOptions& options);

  Agent agent;
  Checker checker;
};

/// The devices that the options name: one, or those of a pool, which are alike. Threads take turns
/// on each.
class DevicePool {
 public:
  /// Those of a pool that cannot be reached are left out with a warning, unless all are. Unless it
  /// `waits_for_lock`, it does not wait while others have the devices.
  explicit DevicePool(const CompileOptions& options, bool waits_for_lock = true);

  const Machine& machine() const { return machine_; }
  size_t size() const { return members_.size(); }

  /// Waits for a free one. If that is lost for good, the work starts again on another.
  template <class Work>
  auto use(const Work& work) {
    std::optional<std::invoke_result_t<Work, DeviceWorker&>> result;
    occupy([&](DeviceWorker& worker) { result.emplace(work(worker)); });
    return std::move(result).value();  // NOLINT(bugprone-unchecked-optional-access)
  }

  /// Each forgets these probes, or this model, before its next work.
  void drop(uint64_t id);

 private:
  struct Member {
    std::unique_ptr<DeviceWorker> worker;  ///< null once it is lost
    bool is_taken = false;
    std::vector<uint64_t> stale = {};
  };

  void occupy(const std::function<void(DeviceWorker&)>& work);
  Member& take(std::vector<uint64_t>& stale);
  /// Returns whether there is another. One that is alone is kept when it is lost, and tried again
  /// by the next work.
  bool leave(Member& member, const Unreachable* loss);

  Machine machine_;
  std::vector<Member> members_;
  int losses_ = 0;
  std::string last_loss_;
  std::mutex mutex_;
  std::condition_variable freed_;
};

}  // namespace veritune
