#pragma once

#include <optional>
#include <string>

namespace pterun {

// The tightest CPU quota on this process's cgroup or its ancestors, in whole CPUs rounded up.
// Reads cgroup v1 and v2. `root` goes in front of every path.
std::optional<int> CgroupCpus(const std::string& root = "");

}  // namespace pterun
