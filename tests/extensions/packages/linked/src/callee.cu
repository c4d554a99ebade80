__device__ float Twice(float value) { return 2 * value; }

__global__ void Halve(float* values) { *values /= 2; }
