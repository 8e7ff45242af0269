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

Station::Station(const Route& route, const CompileOptions& options)
    : agent(route, options.threads),
      checker(agent, PeakMeter(open_device(agent, options), to_string(route.address)),
              options.time_limit) {}

Stations::Stations(const CompileOptions& options, bool takes_turns) {
  std::vector<std::string> losses;
  for (Route& route : routes_to(options.address())) {
    route.python = options.python;
    route.reconnect_seconds = options.reconnect_seconds;
    route.is_shared = route.is_shared && takes_turns;
    try {
      seats_.push_back({std::make_unique<Station>(route, options)});
      require_alike(seats_.front().station->agent, seats_.back().station->agent);
    } catch (const Unreachable& loss) {
      losses.emplace_back(loss.what());
    }
  }
  if (seats_.empty()) throw Unreachable("{}", join(losses, "; "));
  for (const std::string& loss : losses) warn(loss + "; going on with the rest of the pool");
  machine_ = seats_.front().station->agent.machine();
}

Stations::Seat& Stations::take(std::vector<uint64_t>& stale) {
  std::unique_lock lock(mutex_);
  for (const int earlier_losses = losses_;; freed_.wait_for(lock, std::chrono::milliseconds(10))) {
    stop_if_cancelled();
    // Whoever has queued behind the wait for a device does not wait for it all over again.
    if ((seats_.size() == 1 && losses_ != earlier_losses) ||
        std::ranges::none_of(seats_, [](const Seat& it) { return it.station != nullptr; })) {
      throw Unreachable("{}", last_loss_);
    }
    for (Seat& seat : seats_) {
      if (!seat.station || std::exchange(seat.is_taken, true)) continue;
      stale = std::exchange(seat.stale, {});
      return seat;
    }
  }
}

bool Stations::leave(Seat& seat, const Unreachable* loss) {
  const std::scoped_lock lock(mutex_);
  seat.is_taken = false;
  if (loss != nullptr) {
    if (seats_.size() > 1) seat.station.reset();
    ++losses_;
    last_loss_ = loss->what();
  }
  freed_.notify_all();
  return std::ranges::any_of(seats_, [&](const Seat& it) { return &it != &seat && it.station; });
}

void Stations::occupy(const std::function<void(Station&)>& work) {
  while (true) {
    std::vector<uint64_t> stale;
    Seat& seat = take(stale);
    try {
      for (const uint64_t id : stale) seat.station->agent.drop(id);
      work(*seat.station);
      leave(seat, nullptr);
      return;
    } catch (const Unreachable& loss) {
      if (!leave(seat, &loss)) throw;
      warn(fmt::format("{}; going on with the rest of the pool", loss.what()));
    } catch (...) {
      leave(seat, nullptr);
      throw;
    }
  }
}

void Stations::drop(uint64_t id) {
  const std::scoped_lock lock(mutex_);
  for (Seat& seat : seats_) seat.stale.push_back(id);
}

}  // namespace veritune
