#pragma once

namespace pterun {

// PTERUN_NUM_THREADS, or else as many CPUs as this process's affinity and cgroup quota allow.
int DefaultThreadCount();

}  // namespace pterun
