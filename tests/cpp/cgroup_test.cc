#include "runtime/support/cgroup.h"

#include <filesystem>
#include <fstream>
#include <map>

#include "doctest/doctest.h"

namespace pterun {
namespace {

namespace fs = std::filesystem;

constexpr char kV2[] = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n";

using Files = std::map<std::string, std::string>;

std::string RootWith(const Files& files) {
  const fs::path root = fs::path(std::getenv("TEST_TMPDIR")) / "root";
  fs::remove_all(root);
  for (const auto& [name, text] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  return root;
}

std::optional<int> CpusWith(const Files& files) { return CgroupCpus(RootWith(files)); }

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

TEST_CASE("v2 gives the tightest memory limit") {
  const auto memory = [](const char* own, const char* parents) {
    return CgroupMemory(RootWith({{"proc/self/mountinfo", kV2},
                                  {"proc/self/cgroup", "0::/pods/a\n"},
                                  {"sys/fs/cgroup/pods/a/memory.max", own},
                                  {"sys/fs/cgroup/pods/memory.max", parents}}));
  };
  CHECK(memory("8589934592\n", "max\n") == 8589934592);
  CHECK(memory("8192\n", "4096\n") == 4096);
  CHECK(memory("max\n", "max\n") == std::nullopt);
}

TEST_CASE("v1 gives the memory limit of ancestors too, mounted or not") {
  constexpr char kNone[] = "9223372036854771712\n";
  const auto memory = [](const char* own, const char* parents, const std::string& inherited) {
    return CgroupMemory(RootWith(
        {{"proc/self/mountinfo",
          "1 0 0:2 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
          "2 0 0:3 /a\\040box /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"},
         {"proc/self/cgroup", "4:memory:/a box/job\n0::/\n"},
         {"sys/fs/cgroup/memory/job/memory.limit_in_bytes", own},
         {"sys/fs/cgroup/memory/memory.limit_in_bytes", parents},
         {"sys/fs/cgroup/memory/memory.stat", "rss 1\nhierarchical_memory_limit " + inherited}}));
  };
  CHECK(memory("4096\n", kNone, kNone) == 4096);
  CHECK(memory(kNone, "8192\n", kNone) == 8192);
  CHECK(memory(kNone, kNone, "12288\n") == 12288);
  CHECK(memory(kNone, kNone, kNone) == std::nullopt);
}

TEST_CASE("no files, no limits") {
  CHECK(CpusWith({}) == std::nullopt);
  CHECK(CgroupMemory(RootWith({})) == std::nullopt);
}

}  // namespace
}  // namespace pterun
