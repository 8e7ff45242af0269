#include "compile/context/device_pool.h"

#include <algorithm>
#include <utility>

#include "compile/context/peak.h"
#include "compile/context/record_keys.h"
#include "device/pool.h"
#include "support/cancellation.h"
#include "support/log.h"
#include "support/text.h"

namespace veritune {
namespace {

const Machine& open_device(Agent& agent, const CompileOptions& options) {
  if (const std::optional<Api> api = options.api()) {
    agent.use(pick_accelerator(*api, agent.list_accelerators(*api), agent.address().accelerator));
  }
  return agent.machine();
}

/// Their times and verdicts go into the same records.
void require_alike(const Agent& first, const Agent& second) {
  const auto kind_of = [](const Agent& agent) {
    const RecordScope scope = scope_of(agent.machine());
    return fmt::format("{} on {} with {}", quote(scope.device), name_of(agent.machine().system),
                       counted(scope.threads, "thread"));
  };
  if (kind_of(first) == kind_of(second)) return;
  throw InputError("the devices of a pool must be alike, but {} is {}, and {} is {}",
                   to_string(first.address()), kind_of(first), to_string(second.address()),
                   kind_of(second));
}

}  // namespace

DeviceWorker::DeviceWorker(const Route& route, const CompileOptions& options)
    : agent(route, options.threads),
      checker(agent, PeakMeter(open_device(agent, options), to_string(route.address)),
              options.time_limit) {}

DevicePool::DevicePool(const CompileOptions& options, bool waits_for_lock) {
  std::vector<std::string> losses;
  for (Route& route : routes_to(options.address())) {
    route.python = options.python;
    route.reconnect_seconds = options.reconnect_seconds;
    route.is_shared = route.is_shared && waits_for_lock;
    try {
      members_.push_back({std::make_unique<DeviceWorker>(route, options)});
      require_alike(members_.front().worker->agent, members_.back().worker->agent);
    } catch (const Unreachable& loss) {
      losses.emplace_back(loss.what());
    }
  }
  if (members_.empty()) throw Unreachable("{}", join(losses, "; "));
  for (const std::string& loss : losses) warn(loss + "; going on with the rest of the pool");
  machine_ = members_.front().worker->agent.machine();
}

DevicePool::Member& DevicePool::take(std::vector<uint64_t>& stale) {
  std::unique_lock lock(mutex_);
  for (const int earlier_losses = losses_;; freed_.wait_for(lock, std::chrono::milliseconds(10))) {
    stop_if_cancelled();
    // Whoever has queued behind the wait for a device does not wait for it all over again.
    if ((members_.size() == 1 && losses_ != earlier_losses) ||
        std::ranges::none_of(members_, [](const Member& it) { return it.worker != nullptr; })) {
      throw Unreachable("{}", last_loss_);
    }
    for (Member& member : members_) {
      if (!member.worker || std::exchange(member.is_taken, true)) continue;
      stale = std::exchange(member.stale, {});
      return member;
    }
  }
}

bool DevicePool::leave(Member& member, const Unreachable* loss) {
  const std::scoped_lock lock(mutex_);
  member.is_taken = false;
  if (loss != nullptr) {
    if (members_.size() > 1) member.worker.reset();
    ++losses_;
    last_loss_ = loss->what();
  }
  freed_.notify_all();
  return std::ranges::any_of(members_,
                             [&](const Member& it) { return &it != &member && it.worker; });
}

void DevicePool::occupy(const std::function<void(DeviceWorker&)>& work) {
  while (true) {
    std::vector<uint64_t> stale;
    Member& member = take(stale);
    try {
      for (const uint64_t id : stale) member.worker->agent.drop(id);
      work(*member.worker);
      leave(member, nullptr);
      return;
    } catch (const Unreachable& loss) {
      if (!leave(member, &loss)) throw;
      warn(fmt::format("{}; going on with the rest of the pool", loss.what()));
    } catch (...) {
      leave(member, nullptr);
      throw;
    }
  }
}

void DevicePool::drop(uint64_t id) {
  const std::scoped_lock lock(mutex_);
  for (Member& member : members_) member.stale.push_back(id);
}

}  // namespace veritune
