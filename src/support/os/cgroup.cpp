#include "support/os/cgroup.h"

#include <fstream>
#include <string>

namespace veritune {
namespace {

/// "max" and -1 both mean that there is none.
std::optional<double> quota_in(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> processor_quota(const std::filesystem::path& root) {
  std::optional<double> least;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string number, controllers, name; std::getline(memberships, number, ':') &&
                                              std::getline(memberships, controllers, ':') &&
                                              std::getline(memberships, name);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // A group is bound by all above it. A container sees its own as the topmost.
    const std::filesystem::path top = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (std::filesystem::path group = name;; group = group.parent_path()) {
      const std::optional<double> quota = quota_in(top / group.relative_path());
      if (quota && (!least || *quota < *least)) least = quota;
      if (!group.has_relative_path()) break;
    }
  }
  return least;
}

}  // namespace veritune
