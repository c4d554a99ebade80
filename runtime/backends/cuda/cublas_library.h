#pragma once

#include "runtime/backends/cuda/driver/shared_library.h"

namespace pterun::cuda {

// Loads the cuBLASLt of the wheel's CUDA major: one that the process has already, or else that of
// NVIDIA's wheel, or else the system's. If PTERUN_CUBLASLT is set, it names the only file to try.
// Throws an error that says what to do.
SharedLibrary OpenCublasLt();

// A folder of Python packages in which to look for that wheel, before the one that has this
// library.
void AddPackageFolder(const char* folder);

}  // namespace pterun::cuda
