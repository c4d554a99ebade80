#include "runtime/threadpool/cgroup.h"

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <ranges>
#include <string_view>
#include <vector>

namespace pterun {
namespace {

// Empty if it cannot be read. Streams would add half a megabyte to the library.
std::string ReadFile(const std::string& path) {
  std::string text;
  if (std::FILE* file = std::fopen(path.c_str(), "re")) {
    char piece[4096];
    while (const size_t count = std::fread(piece, 1, sizeof(piece), file))
      text.append(piece, count);
    std::fclose(file);
  }
  return text;
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator)) {
    parts.emplace_back(part.begin(), part.end());
  }
  return parts;
}

bool ListsCpu(std::string_view controllers) {
  return std::ranges::count(Split(controllers, ','), "cpu") > 0;
}

// INT_MAX if there is none, which v1 writes as -1 and v2 as "max".
int QuotaOf(const std::string& folder, bool is_v2) {
  const std::string text = is_v2 ? ReadFile(folder + "/cpu.max")
                                 : ReadFile(folder + "/cpu.cfs_quota_us") + " " +
                                       ReadFile(folder + "/cpu.cfs_period_us");
  char* rest;
  const long long quota = std::strtoll(text.c_str(), &rest, 10);
  const long long period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) return INT_MAX;
  return int(std::min<long long>((quota - 1) / period + 1, INT_MAX));
}

// Lines are "number:controllers:path", and v2's has no controllers.
std::string GroupPath(const std::string& root, bool is_v2) {
  for (const std::string& line : Split(ReadFile(root + "/proc/self/cgroup"), '\n')) {
    const std::vector<std::string> fields = Split(line, ':');
    if (fields.size() >= 3 && (is_v2 ? fields[1].empty() : ListsCpu(fields[1]))) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return "";
}

}  // namespace

std::optional<int> CgroupCpus(const std::string& root) {
  int cpus = INT_MAX;
  // Lines are "id parent device group folder options... - type source options".
  for (const std::string& line : Split(ReadFile(root + "/proc/self/mountinfo"), '\n')) {
    const std::vector<std::string> fields = Split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string &mounted_group = fields[3], &type = fields[fields.size() - 3];
    const bool is_v2 = type == "cgroup2";
    if (!is_v2 && !(type == "cgroup" && ListsCpu(fields.back()))) continue;

    // A container often has just its own group mounted.
    std::string path = GroupPath(root, is_v2);
    if (mounted_group != "/") {
      path = path.starts_with(mounted_group) ? path.substr(mounted_group.size()) : "";
    }
    for (;; path.erase(path.rfind('/'))) {
      cpus = std::min(cpus, QuotaOf(root + fields[4] + path, is_v2));
      if (path.find('/') == path.npos) break;
    }
  }
  return cpus == INT_MAX ? std::nullopt : std::optional(cpus);
}

}  // namespace pterun
