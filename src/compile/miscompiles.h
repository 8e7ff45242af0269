#pragma once

#include <filesystem>
#include <vector>

#include "compile/workbench.h"
#include "reproducer/folder.h"

namespace veritune {

/// Gives each miscompile on a workbench's accelerator a reproducer's folder, and a warning that
/// names it. A folder that exists already is kept.
class MiscompileReporter {
 public:
  /// Shrinking asks now and then whether it `may_go_on`.
  explicit MiscompileReporter(
      Workbench& bench, std::function<bool()> may_go_on = [] { return true; });

  /// Deals with the rejections since the last call.
  void catch_up();
  const std::vector<std::filesystem::path>& folders() const { return folders_; }

 private:
  void report(const Rejection& rejection, const Accelerator& device);
  std::optional<Finding> investigate(const Specimen& original, const Accelerator& device);
  void shrink_within_allowance(Finding& finding);

  Workbench& bench_;
  std::function<bool()> may_go_on_;
  std::filesystem::path root_;
  double shrink_seconds_;  ///< that are left
  size_t seen_ = 0;

  std::vector<std::filesystem::path> folders_;
};

}  // namespace veritune
