#pragma once

#include <memory>

#include "graph/kernel/kernel.h"
#include "runtime/format/probes.h"
#include "target/accelerator.h"

namespace veritune {

/// A kernel's probes and their answers. They serve every schedule.
struct ProbeSet {
  format::ProbesT contents;
  double operations = 0;  ///< that a launch cannot avoid
  double work = 0;        ///< a generous count of what a launch does, for its time limit

  /// Elements whose value a clamp hides in every probe. Not zero only for a clamp that almost no
  /// input opens, such as that of Relu(-Abs(x)).
  int64_t hidden = 0;

  /// Elements of the result for which every probe has to accept anything.
  int64_t unjudged = 0;

  size_t exact_count() const;
};

/// A message to or from the agent holds 2 GB, and grows by half whenever it is full.
inline constexpr double most_checked_bytes = 1.4e9;

/// Throws UnsupportedError if the answers to the kernel's probes would take more than that.
void require_checkable(const Kernel& kernel);

/// Deterministic, and safe to call from several threads.
std::shared_ptr<const ProbeSet> make_probes(const Kernel& kernel, const Accuracy& accuracy = {});

/// One probe of ones, for a kernel that is a single sum with no padding. It needs no reference, so
/// the kernel may be as large as it takes to measure a peak.
std::shared_ptr<const ProbeSet> make_counting_probe(const Kernel& kernel);

}  // namespace veritune
