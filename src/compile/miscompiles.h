#pragma once

#include <filesystem>
#include <set>
#include <vector>

#include "compile/context/context.h"
#include "reproducer/folder.h"

namespace veritune {

/// Gives each miscompile on a context's accelerator a reproducer's folder, and a warning that
/// names it. A folder that exists already is kept.
class MiscompileReporter {
 public:
  /// Shrinking asks now and then whether it `may_go_on`.
  explicit MiscompileReporter(
      CompileContext& context, std::function<bool()> may_go_on = [] { return true; });

  /// Deals with the rejections since the last call.
  void catch_up();
  /// Deals with the recorded ones that have no folder, as an interrupted run leaves them. Tuning
  /// never repeats their trials.
  void make_up_for(const Kernel& kernel);
  const std::vector<std::filesystem::path>& folders() const { return folders_; }

 private:
  enum class Age : uint8_t { fresh, recorded };

  void try_to_report(const Rejection& rejection, const Accelerator& device, Age age);
  void report(const Rejection& rejection, const Accelerator& device, Age age);
  std::optional<Finding> investigate(const TestCase& original, const Accelerator& device);
  void shrink_within_allowance(Finding& finding);

  CompileContext& context_;
  std::function<bool()> may_go_on_;
  std::filesystem::path root_;
  double shrink_seconds_;  ///< that are left
  size_t seen_ = 0;
  std::set<std::filesystem::path> attempted_;
  std::vector<std::filesystem::path> folders_;
};

}  // namespace veritune
