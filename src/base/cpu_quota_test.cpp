#include "base/cpu_quota.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace branchline {
namespace {

class CpuQuotaTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& text) const {
    const std::filesystem::path path = root_ + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  std::optional<unsigned> quota() const { return cpu_quota(root_); }

 private:
  std::string root_ = testing::TempDir() + "cpu-quota-" + std::to_string(getpid());
};

TEST_F(CpuQuotaTest, Version2TakesTheLeastOfTheGroupsAbove) {
  EXPECT_EQ(quota(), std::nullopt);
  write("/proc/self/mountinfo", "31 22 0:26 / /groups rw shared:9 - cgroup2 cgroup2 rw");
  write("/proc/self/cgroup", "0::/outer/inner");
  write("/groups/outer/inner/cpu.max", "max 100000");
  EXPECT_EQ(quota(), std::nullopt);
  write("/groups/outer/cpu.max", "250000 100000");
  EXPECT_EQ(quota(), 3);
  write("/groups/outer/inner/cpu.max", "5000 100000");
  EXPECT_EQ(quota(), 1);
}

TEST_F(CpuQuotaTest, Version1InAContainer) {
  write("/proc/self/mountinfo",
        "40 31 0:33 /docker/a /sets ro - cgroup cgroup rw,cpuset\n"
        "41 31 0:34 /docker/a /time ro - cgroup cgroup rw,cpu,cpuacct");
  write("/proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/a\n0::/");
  write("/time/cpu.cfs_period_us", "50000");
  write("/time/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(quota(), std::nullopt);
  write("/time/cpu.cfs_quota_us", "200000");
  EXPECT_EQ(quota(), 4);
}

}  // namespace
}  // namespace branchline
