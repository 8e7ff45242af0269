#include "support/os/cgroup.h"

#include <gmock/gmock.h>

#include "support/os/files.h"
#include "support/os/temporary_folder.h"

namespace veritune {
namespace {

std::optional<double> quota_with(const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  for (const auto& [name, content] : files) {
    create_folder((root.path() / name).parent_path());
    replace_file(root.path() / name, as_bytes(content));
  }
  return processor_quota(root.path());
}

TEST(Cgroup, TheTightestGroupAboveTheProcessCounts) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pods/own\n"},
                        {"sys/fs/cgroup/pods/own/cpu.max", "max 100000\n"},
                        {"sys/fs/cgroup/pods/cpu.max", "250000 100000\n"},
                        {"sys/fs/cgroup/cpu.max", "800000 100000\n"}}),
            2.5);
}

TEST(Cgroup, Version1CountsToo) {
  const auto quota = [](const std::string& microseconds) {
    return quota_with({{"proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/unseen/from/inside\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", microseconds},
                       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}});
  };
  EXPECT_EQ(quota("50000\n"), 0.5);
  EXPECT_EQ(quota("-1\n"), std::nullopt);
  EXPECT_EQ(quota_with({}), std::nullopt);
}

}  // namespace
}  // namespace veritune
