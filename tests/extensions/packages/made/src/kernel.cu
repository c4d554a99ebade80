#include <cublas_v2.h>

__global__ void Double(float* values) { *values *= 2; }

int CublasMajor() {
  int major = 0;
  cublasGetProperty(MAJOR_VERSION, &major);
  return major;
}
