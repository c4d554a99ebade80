#include "runtime/backends/cuda/device/elements.cuh"
#include "runtime/backends/cuda/device/quantization.h"
#include "runtime/backends/cuda/device/threads.cuh"

namespace pterun::cuda {
namespace quantization {

using Result = ChooseQuantizationArguments::Result;

struct Choice {
  double scale;
  int32_t zero_point;
};

// NaN gives the lowest value.
__device__ __forceinline__ int32_t Saturate(float whole, int32_t min, int32_t max) {
  return whole >= float(max) ? max : whole > float(min) ? int32_t(whole) : min;
}

// The rules are those of the CPU's operators, down to how they round.
__device__ __forceinline__ Choice Choose(const ChooseQuantizationArguments& p, float low,
                                         float high) {
  double scale = (double(high) - low) / (double(p.max) - p.min);
  if (p.result == Result::kForTensor && !(scale > p.smallest_scale)) {
    const float steps = p.smallest_scale > 0 ? -low / p.smallest_scale : 0.0f;
    return {p.smallest_scale, Saturate(rintf(steps) + float(p.min), p.min, p.max)};
  }
  if (p.result == Result::kForToken) {
    constexpr float kSmallestScale = 6.1e-5f;
    if (fabsf(1 / float(scale)) == INFINITY) scale = 0.1;
    if (scale < kSmallestScale) {
      const float stretch = kSmallestScale / float(scale);
      low *= stretch;
      high *= stretch;
      scale = kSmallestScale;
    }
  }
  // Either end fixes the zero point, but they can round a tie differently.
  const double below = low / scale, above = high / scale;
  const bool from_below = fabs(double(p.min)) + below < fabs(double(p.max)) - above;
  return {scale, Saturate(rintf(float(from_below ? p.min - below : p.max - above)), p.min, p.max)};
}

__device__ __forceinline__ float At(const EmbedQuantizedArguments::Matrix& matrix, int64_t row,
                                    int64_t column) {
  return LoadFloat(matrix.data, matrix.dtype,
                   row * matrix.row_stride + column * matrix.column_stride);
}

}  // namespace quantization

PTERUN_KERNEL(ChooseQuantization) {
  constexpr int kWarps = kChooseQuantization.threads / kWarp;
  __shared__ float lows[kWarps], highs[kWarps];
  const auto lower = [](float held, float other) { return other < held ? other : held; };
  const auto higher = [](float held, float other) { return other > held ? other : held; };
  for (int64_t run = blockIdx.x; run < p.runs; run += gridDim.x) {
    const int64_t begin = run * p.length;
    const int64_t end = begin + p.length < p.count ? begin + p.length : p.count;
    float low = 0, high = 0;
#pragma unroll 1
    for (int64_t i = begin + threadIdx.x; i < end; i += blockDim.x) {
      const float value = LoadFloat(p.from, p.dtype, i);
      low = lower(low, value);
      high = higher(high, value);
    }
    low = ReduceWarp(low, lower);
    high = ReduceWarp(high, higher);
    if (threadIdx.x % kWarp == 0) {
      lows[threadIdx.x / kWarp] = low;
      highs[threadIdx.x / kWarp] = high;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      for (int warp = 1; warp < kWarps; ++warp) {
        low = lower(low, lows[warp]);
        high = higher(high, highs[warp]);
      }
      if (p.result == quantization::Result::kInterval) {
        static_cast<float*>(p.scales)[2 * run] = low;
        static_cast<float*>(p.scales)[2 * run + 1] = high;
      } else {
        const quantization::Choice choice = quantization::Choose(p, low, high);
        StoreDouble(p.scales, p.scale_dtype, run, choice.scale);
        StoreInteger(p.zero_points, p.zero_point_dtype, run, choice.zero_point);
      }
    }
    __syncthreads();
  }
}

PTERUN_KERNEL(EmbedQuantized) {
  for (int64_t i = ThreadInGrid(); i < p.count; i += ThreadsInGrid()) {
    int64_t token = i;
    const int64_t column = p.width.Split(token), row = p.indices[token];
    float value = 0;
    if (CheckIndex(row, p.rows, p.fault)) {
      const int64_t byte_column = p.bits == 8 ? column : column >> (p.bits == 4 ? 1 : 2);
      const uint8_t byte = static_cast<const uint8_t*>(
          p.table.data)[row * p.table.row_stride + byte_column * p.table.column_stride];
      // A byte fills from its high end with 4-bit values, but from its low end with 2-bit.
      value = float(p.bits == 4                    ? (byte >> (column & 1 ? 0 : 4) & 15) - 8
                    : p.bits == 2                  ? (byte >> 2 * (column & 3) & 3) - 2
                    : p.table.dtype == PTERUN_INT8 ? int{int8_t(byte)}
                                                   : int{byte});
      int64_t group = column;
      p.group_size.Split(group);
      if (p.zero_points.data) value -= quantization::At(p.zero_points, row, group);
      value *= quantization::At(p.scales, row, group);
    }
    StoreFloat(p.to, p.dtype, i, value);
  }
}

}  // namespace pterun::cuda
