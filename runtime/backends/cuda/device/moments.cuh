#pragma once

#include "runtime/backends/cuda/device/kernel.h"

namespace pterun::cuda {

// Sums of distances from a pivot, which is one of the elements. So the mean of equal elements is
// exact, and a large mean costs the variance no precision.
struct Moments {
  double sum;
  double squares;

  // Distances from an infinity would all be lost.
  __device__ __forceinline__ static double Pivot(float element) {
    return fabsf(element) < INFINITY ? element : 0.0f;
  }

  __device__ __forceinline__ void Add(float element, double pivot) {
    const double distance = element - pivot;
    sum += distance;
    squares += distance * distance;
  }

  // `share` is 1 / count.
  __device__ __forceinline__ double Mean(double pivot, double share) const {
    return pivot + sum * share;
  }
  __device__ __forceinline__ double Variance(double share) const {
    const double variance = (squares - sum * share * sum) * share;
    return variance < 0 ? 0 : variance;
  }
};

}  // namespace pterun::cuda
