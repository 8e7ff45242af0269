#pragma once

#include <filesystem>
#include <vector>

#include "compile/workbench.h"

namespace veritune {

/// Gives each miscompile on a workbench's accelerator a reproducer's folder, and a warning that
/// names it. A folder that exists already is kept.
class MiscompileReporter {
 public:
  explicit MiscompileReporter(Workbench& bench);

  /// Deals with the rejections since the last call.
  void catch_up();
  const std::vector<std::filesystem::path>& folders() const { return folders_; }

 private:
  bool investigate(const Rejection& rejection, const Accelerator& device,
                   const std::filesystem::path& folder);

  Workbench& bench_;
  std::filesystem::path root_;
  double shrink_seconds_;  ///< that are left
  size_t seen_ = 0;
  bool can_write_ = true;
  std::vector<std::filesystem::path> folders_;
};

}  // namespace veritune
