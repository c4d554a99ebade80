#include "tests/cuda/driver/prelude.h"
#define __CUDACC__
#include "wheels/cclabel/src/kernels.cu"

#define REGISTER(name) TEST_DRIVER_REGISTER(name, #name, 1024, cclabel::Job);
CCLABEL_FOR_EACH_KERNEL(REGISTER)
