#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "device/agent/launcher.h"

namespace veritune::agent {

/// One kernel's probes and the memory to launch its candidates in.
class Rig {
 public:
  /// The memory is on the accelerator too, if there is a `queue`.
  Rig(protocol::InstallT probes, opencl::Queue* queue);

  /// Launches once into fresh poison, compares the result, and returns the seconds it took.
  /// Throws Faulty.
  double launch(const format::CodeT& code, const Launcher& launcher, int round,
                protocol::Purpose purpose);
  /// Throws Faulty if a launch since the last call wrote where it should not have.
  /// Returns the seconds that checking the trial has taken.
  double finish_trial();

 private:
  struct Argument {
    Mirrored memory;
    uint64_t checksum = 0;
    bool was_used = false;
  };

  const Mirrored& argument(size_t probe, size_t position, const probe::Packing& packing);
  void compare(size_t number, size_t shift) const;

  protocol::InstallT probes_;
  size_t span_;  ///< from the result's first element to its last
  opencl::Queue* queue_;
  Mirrored result_;
  std::map<std::tuple<size_t, size_t, probe::Packing>, Argument> arguments_;
  double check_seconds_ = 0;
};

}  // namespace veritune::agent
