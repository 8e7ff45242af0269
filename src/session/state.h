#pragma once

#include "runtime/carried_tensors.h"
#include "session/session.h"

namespace veritune {

struct StateOptions {
  /// Each carried output, and the input that it feeds. If empty, they pair by their usual names.
  std::map<std::string, std::string> carried = {};
  /// Outputs of [batch, position, feature] of which only the last position is computed.
  std::set<std::string> last = {};
};

/// A model's runs, of which each gets some outputs of the one before as inputs. On the CPU, a cache
/// grows in place. A session's states share its threads and weights, and may run at once.
class State {
 public:
  explicit State(Session& session, const StateOptions& options = {})
      : session_(session.carrying(options.carried, options.last)),
        tensors_(session_->interface_.carries) {}

  /// Takes and gives the tensors that are not carried. One that is carried starts as zeros, or
  /// empty, unless it is among the inputs. A run that throws changes nothing.
  Session::Outputs run(NamedTensors inputs) {
    return tensors_.run(std::move(inputs), [&](NamedTensors all, const Module::Placer& place) {
      return session_->run_placed(std::move(all), nullptr, place);
    });
  }

  int64_t length() const { return tensors_.length(); }
  void truncate(int64_t length) { tensors_.truncate(length); }
  void reset() { tensors_.reset(); }
  NamedTensors tensors() const { return tensors_.tensors(); }
  NamedTensors first_tensors() const { return tensors_.first_tensors(); }
  const Carries& carries() const { return session_->interface_.carries; }

  /// Writes what has been compiled for such states, but none of its tensors.
  void save(const std::filesystem::path& path) const { session_->save(path); }

 private:
  std::shared_ptr<Session> session_;
  CarriedTensors tensors_;
};

}  // namespace veritune
