#include <cublas_v2.h>

__global__ void Double(float* values) { *values *= 2; }

int CublasMajor() { return CUBLAS_VER_MAJOR; }
