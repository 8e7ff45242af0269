#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "device/agent/caches.h"
#include "device/agent/guarded.h"
#include "device/protocol.h"
#include "runtime/loaded_kernel.h"

namespace veritune::agent {

/// What a kernel was caught at.
class Faulty : public Error {
 public:
  Faulty(protocol::Fault fault, const std::string& detail) : Error("{}", detail), fault_(fault) {}
  protocol::Fault fault() const { return fault_; }

 private:
  protocol::Fault fault_;
};

/// One kernel's probes and the memory to launch its candidates in.
class Rig {
 public:
  explicit Rig(protocol::InstallT probes);

  /// Launches once into fresh poison, compares the result, and returns the seconds it took.
  /// Throws Faulty.
  double launch(const format::CodeT& code, const LoadedKernel& kernel, int round,
                protocol::Purpose purpose, ThreadPool& pool, Caches& caches,
                const std::vector<Guarded>& scratch);

  /// Throws Faulty if a launch since the last call wrote where it should not have.
  void finish_trial();

 private:
  struct Argument {
    Guarded memory;
    uint64_t checksum = 0;
    bool was_used = false;
  };

  std::span<float> argument(size_t probe, size_t position, const probe::Packing& packing);
  void compare(const protocol::ProbeT& probe, size_t shift) const;

  protocol::InstallT probes_;
  size_t span_;  ///< from the result's first element to its last
  Guarded result_;
  std::map<std::tuple<size_t, size_t, probe::Packing>, Argument> arguments_;
};

}  // namespace veritune::agent
