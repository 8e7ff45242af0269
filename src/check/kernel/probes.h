#pragma once

#include <limits>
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

/// A kernel whose answers would take more effort than this, in elements, gets those of a miniature.
/// A reproducer's program cannot expand one, so on an accelerator none does.
constexpr double most_effort_on(bool is_accelerator) {
  return is_accelerator ? std::numeric_limits<double>::infinity() : 2e6;
}

/// Throws UnsupportedError if its result, or the answers to its probes, would take over
/// most_checked_bytes.
void require_checkable(const Kernel& kernel, double most_effort);

/// Deterministic, and safe to call from several threads.
std::shared_ptr<const ProbeSet> make_probes(const Kernel& kernel, const Accuracy& accuracy = {},
                                            double most_effort = most_effort_on(false));

/// For an open kernel at these lengths. With `is_for_tails` there are only those probes that show a
/// term or an element too many or too few, since others look for everything else.
std::shared_ptr<const ProbeSet> make_probes_at(const Kernel& kernel, const Shape& lengths,
                                               bool is_for_tails, const Accuracy& accuracy = {});

/// About how many elements that handles; infinite if the kernel is then too large to check.
std::function<double(const Shape& lengths)> probing_cost(const Kernel& kernel);

/// One probe of ones, for a kernel that is a single sum with no padding. It needs no reference, so
/// the kernel may be as large as it takes to measure a peak.
std::shared_ptr<const ProbeSet> make_counting_probe(const Kernel& kernel);

}  // namespace veritune
