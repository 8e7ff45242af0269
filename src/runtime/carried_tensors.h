#pragma once

#include <functional>
#include <mutex>

#include "runtime/module.h"
#include "support/os/pages.h"

namespace veritune {

using Carries = std::vector<std::shared_ptr<format::CarryT>>;

/// These stand for extents in a Carry's `start`. The batch lies along an axis of the first other
/// input, by name, that has several.
inline constexpr int64_t unknown_extent = -1;
constexpr int64_t batch_along(int64_t axis) {
  return -2 - axis;
}

/// Whether a port of that name is one end of a carry.
bool is_carried(const Carries& carries, const std::string& name, bool is_input);

/// Throws InputError if there are any.
void require_no_state(const Carries& carries);

/// What a model's runs pass on to each other. A tensor that grows is held with that axis first and
/// with room after its end, so that a run writes only what is new. Calls take turns.
class CarriedTensors {
 public:
  using Outputs = std::vector<std::pair<std::string, Tensor>>;
  using Step = std::function<Outputs(NamedTensors, const Module::Placer&)>;

  explicit CarriedTensors(Carries carries) : carries_(std::move(carries)) {}

  /// Gives `step` the inputs and the carried tensors, and returns its other outputs. An input may
  /// take a carried tensor's place. Nothing changes if anything throws.
  Outputs run(NamedTensors inputs, const Step& step);

  /// Of the tensors that grow, or 0.
  int64_t length() const;
  /// Throws InputError unless every run has only appended to them, and changed no other.
  void truncate(int64_t length);
  void reset();
  /// Copies, as the model takes them.
  NamedTensors tensors() const;
  /// The same for what a first run gets, with a batch of one.
  NamedTensors first_tensors() const;

 private:
  struct Held {
    Tensor tensor;
    std::shared_ptr<const Pages> room = nullptr;  ///< that it lies at the start of, if any
    bool has_grown = false;                       ///< in the last run in which any did
    bool was_rewritten = false;                   ///< in any
    bool may_have_lost = false;  ///< it has grown from nothing, and maybe not by all that was new
  };
  using Contents = std::map<std::string, Held>;  ///< by the output that each came from

  void make_room();
  Contents contents_for(NamedTensors& inputs) const;

  Carries carries_;
  mutable std::mutex mutex_;
  Contents contents_;
  Contents forgotten_;  ///< for their rooms, whose pages take long to get again
};

}  // namespace veritune
