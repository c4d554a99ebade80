#pragma once

namespace pterun {

// PTERUN_NUM_THREADS, or else the number of CPUs that this process may run on.
int DefaultThreadCount();

}  // namespace pterun
