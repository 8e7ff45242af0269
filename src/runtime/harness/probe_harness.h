#pragma once

#include <map>
#include <utility>

#include "runtime/harness/launcher.h"
#include "runtime/harness/parallel_chunks.h"

namespace veritune::harness {

/// One kernel's probes and the memory to launch its candidates in.
class ProbeHarness {
 public:
  /// The memory is on the accelerator too, if there is a `queue`.
  ProbeHarness(format::ProbesT probes, gpu::Queue* queue, ParallelChunks chunks);

  const Shape& lengths() const { return probes_.lengths; }

  /// Launches once into fresh poison, compares the result, and returns the seconds it took.
  /// Throws KernelFault.
  double launch(const format::CodeT& code, const Launcher& launcher, int round,
                format::Purpose purpose);
  /// Throws KernelFault if a launch since the last call wrote where it should not have.
  /// Returns the seconds that checking the trial has taken.
  double finish_trial();

 private:
  struct Argument {
    Mirrored memory;
    uint64_t checksum = 0;
    bool was_used = false;
  };

  /// About some consecutive elements of the result, and the gaps between their runs.
  struct Findings {
    probe::Mismatches wrong;
    bool gaps_are_intact = true;
  };

  const Mirrored& argument(size_t position, const probe::Packing& packing);
  void require_intact_arguments();
  uint64_t checksum_of(const Guarded& memory) const;
  Findings examine(size_t number, size_t shift, size_t first, size_t count) const;
  void compare(size_t number, size_t shift) const;
  void compare_summary(size_t number, size_t shift) const;

  format::ProbesT probes_;
  size_t span_;  ///< from the result's first element to its last
  gpu::Queue* queue_;
  ParallelChunks chunks_;
  Mirrored result_;
  size_t current_probe_ = 0;
  std::map<std::pair<size_t, probe::Packing>, Argument> arguments_;  ///< its, by position
  double check_seconds_ = 0;
};

}  // namespace veritune::harness
