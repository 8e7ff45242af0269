#pragma once

#include <vector>

#include "check/kernel/checker.h"

namespace veritune {

/// Measures a device's peak with peak kernels: kernels that do little but multiply and add.
class PeakMeter {
 public:
  /// Machines at the same `place` are taken to be the same.
  explicit PeakMeter(Machine machine, std::string place = "")
      : machine_(std::move(machine)), place_(std::move(place)) {}

  /// In floating-point operations per second. 0, with a warning, if the driver gets every peak
  /// kernel wrong.
  double measure(Checker& checker);

  /// The same, but the first call may give what this process has measured before.
  double operator()(Checker& checker);

 private:
  KernelVerdict add_peak_kernel(Checker& checker, const Accelerator& device, int variant);
  void find_peak_kernels(Checker& checker);

  Machine machine_;
  std::string place_;
  std::vector<std::pair<Candidate, int>> peak_kernels_;  ///< each with its number of launches
  KernelVerdict last_verdict_;
  bool was_asked_ = false;
};

/// In operations per second, of a processor's products of bytes. 0 for an accelerator, or if it
/// comes out wrong.
double measure_byte_peak(Checker& checker, const Machine& machine);

/// In bytes per second, of a kernel that streams through that many. 0 if it comes out wrong.
double measure_bandwidth(Checker& checker, const Machine& machine, int64_t bytes);

}  // namespace veritune
