// What Linux's control groups, v1 or v2, allow this process. `root` goes in front of every path.
#pragma once

#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

namespace pterun {
namespace cgroup {

// Empty if it cannot be read. Streams would add half a megabyte to the library.
inline std::string ReadFile(const std::string& path) {
  std::string text;
  if (std::FILE* file = std::fopen(path.c_str(), "re")) {
    char piece[4096];
    while (const size_t count = std::fread(piece, 1, sizeof(piece), file))
      text.append(piece, count);
    std::fclose(file);
  }
  return text;
}

inline std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator)) {
    parts.emplace_back(part.begin(), part.end());
  }
  return parts;
}

inline bool Lists(std::string_view controllers, std::string_view controller) {
  return std::ranges::count(Split(controllers, ','), controller) > 0;
}

// mountinfo writes a space or a backslash in a path as a backslash and three octal digits.
inline std::string Unescape(std::string path) {
  for (size_t at = 0; (at = path.find('\\', at)) != path.npos; ++at) {
    path.replace(at, 4, 1, char(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
  }
  return path;
}

// Lines are "number:controllers:path", and v2's has no controllers.
inline std::string OwnPath(const std::string& root, std::string_view controller, bool is_v2) {
  for (const std::string& line : Split(ReadFile(root + "/proc/self/cgroup"), '\n')) {
    const std::vector<std::string> fields = Split(line, ':');
    if (fields.size() >= 3 && (is_v2 ? fields[1].empty() : Lists(fields[1], controller))) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return "";
}

struct Group {
  std::string folder;
  bool is_v2;
};

// This process's group for a controller, and each ancestor that is mounted.
inline std::vector<Group> Groups(const std::string& root, std::string_view controller) {
  std::vector<Group> groups;
  // Lines are "id parent device group folder options... - type source options".
  for (const std::string& line : Split(ReadFile(root + "/proc/self/mountinfo"), '\n')) {
    const std::vector<std::string> fields = Split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    const bool is_v2 = type == "cgroup2";
    if (!is_v2 && !(type == "cgroup" && Lists(fields.back(), controller))) continue;

    // A container often has just its own group mounted.
    std::string path = OwnPath(root, controller, is_v2);
    if (const std::string mounted = Unescape(fields[3]); mounted != "/") {
      path = path.starts_with(mounted + "/") ? path.substr(mounted.size()) : "";
    }
    for (;; path.erase(path.rfind('/'))) {
      groups.push_back({root + Unescape(fields[4]) + path, is_v2});
      if (path.find('/') == path.npos) break;
    }
  }
  return groups;
}

}  // namespace cgroup

// The tightest CPU quota on this process's cgroup or its ancestors, in whole CPUs rounded up.
inline std::optional<int> CgroupCpus(const std::string& root = "") {
  using cgroup::ReadFile;
  long long cpus = INT_MAX;
  for (const auto& [folder, is_v2] : cgroup::Groups(root, "cpu")) {
    const std::string text = is_v2 ? ReadFile(folder + "/cpu.max")
                                   : ReadFile(folder + "/cpu.cfs_quota_us") + " " +
                                         ReadFile(folder + "/cpu.cfs_period_us");
    char* rest;
    const long long quota = std::strtoll(text.c_str(), &rest, 10);
    const long long period = std::strtoll(rest, nullptr, 10);
    // For no quota, v1 writes -1 and v2 "max".
    if (quota > 0 && period > 0) cpus = std::min(cpus, (quota - 1) / period + 1);
  }
  return cpus == INT_MAX ? std::nullopt : std::optional(int(cpus));
}

// The tightest memory limit on this process's cgroup or its ancestors, in bytes.
inline std::optional<int64_t> CgroupMemory(const std::string& root = "") {
  using cgroup::ReadFile;
  // For no limit, v1 writes a number close to 2^63 and v2 "max".
  constexpr int64_t kNoLimit = int64_t{1} << 62;
  int64_t bytes = kNoLimit;
  const auto lower_to = [&](const std::string& text) {
    const int64_t limit = std::strtoll(text.c_str(), nullptr, 10);
    if (limit > 0) bytes = std::min(bytes, limit);
  };
  for (const auto& [folder, is_v2] : cgroup::Groups(root, "memory")) {
    lower_to(ReadFile(folder + (is_v2 ? "/memory.max" : "/memory.limit_in_bytes")));
    if (is_v2) continue;
    // v1 also tells of the ancestors that are not mounted.
    constexpr std::string_view kInherited = "hierarchical_memory_limit ";
    for (const std::string& line : cgroup::Split(ReadFile(folder + "/memory.stat"), '\n')) {
      if (line.starts_with(kInherited)) lower_to(line.substr(kInherited.size()));
    }
  }
  return bytes == kNoLimit ? std::nullopt : std::optional(bytes);
}

}  // namespace pterun
