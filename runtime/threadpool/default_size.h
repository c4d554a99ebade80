#pragma once

#include <span>
#include <string>

namespace pterun {

// How many physical cores Linux's CPUs of these numbers belong to. A CPU of unknown topology counts
// as a core. `root` goes in front of every path.
int CountCores(std::span<const int> cpus, const std::string& root = "");

// As many physical cores as this process's affinity and cgroup quota allow.
int UsableCores();

// PTERUN_NUM_THREADS, or else UsableCores().
int DefaultThreadCount();

}  // namespace pterun
