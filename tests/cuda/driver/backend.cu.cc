#include "tests/cuda/driver/prelude.h"
// After it:
#include "runtime/backends/cuda/kernels.cu"
