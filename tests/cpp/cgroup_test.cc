#include "runtime/threadpool/cgroup.h"

#include <filesystem>
#include <fstream>
#include <map>

#include "doctest/doctest.h"

namespace pterun {
namespace {

namespace fs = std::filesystem;

constexpr char kV2[] = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n";

std::optional<int> CpusWith(const std::map<std::string, std::string>& files) {
  const fs::path root = fs::path(std::getenv("TEST_TMPDIR")) / "root";
  fs::remove_all(root);
  for (const auto& [name, text] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  return CgroupCpus(root);
}

std::optional<int> CpusInV2(const char* own, const char* parents) {
  return CpusWith({{"proc/self/mountinfo", kV2},
                   {"proc/self/cgroup", "0::/pods/a:b\n"},
                   {"sys/fs/cgroup/pods/a:b/cpu.max", own},
                   {"sys/fs/cgroup/pods/cpu.max", parents}});
}

TEST_CASE("v2 gives the tightest quota, rounded up") {
  CHECK(CpusInV2("150000 100000\n", "max 100000\n") == 2);
  CHECK(CpusInV2("800000 100000\n", "300000 100000\n") == 3);
  CHECK(CpusInV2("1000 100000\n", "") == 1);
  CHECK(CpusInV2("max 100000\n", "5 0\n") == std::nullopt);
}

TEST_CASE("a container sees its own group as the root") {
  CHECK(CpusWith({{"proc/self/mountinfo", kV2},
                  {"proc/self/cgroup", "0::/\n"},
                  {"sys/fs/cgroup/cpu.max", "400000 100000\n"}}) == 4);
}

TEST_CASE("v1 mounts the cpu controller apart, and a container's group alone") {
  const auto cpus = [](const char* quota) {
    return CpusWith(
        {{"proc/self/mountinfo",
          "1 0 0:2 /box/7 /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
          "2 0 0:3 /box/7 /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"},
         {"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/box/7/job\n"},
         {"sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", quota},
         {"sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "50000\n"}});
  };
  CHECK(cpus("250000\n") == 5);
  CHECK(cpus("-1\n") == std::nullopt);
}

TEST_CASE("no files, no quota") { CHECK(CpusWith({}) == std::nullopt); }

}  // namespace
}  // namespace pterun
