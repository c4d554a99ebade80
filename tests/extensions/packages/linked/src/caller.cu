__device__ float Twice(float value);

__global__ void Double(float* values) { *values = Twice(*values); }
