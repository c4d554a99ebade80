#include "runtime/backends/cuda/device/conversions.h"
#include "runtime/backends/cuda/device/convolution.h"
#include "runtime/backends/cuda/device/epilogue.cuh"
#include "runtime/backends/cuda/device/operands.cuh"
#include "runtime/backends/cuda/device/threads.cuh"

namespace pterun::cuda {
namespace products {

// Adds the 3 x 3 taps from (top, left) on, with all their loads in flight at once. A tap in the
// padding has a weight of zero too.
__device__ __forceinline__ void AddNineTaps(const DirectConvolution& p, const Patch& patch,
                                            const float* weights, int top, int left, float4& sums) {
  const Patches::Axis &across = p.input.axes[0], &down = p.input.axes[1];
  float4 inputs[9] = {}, factors[9] = {};
#pragma unroll
  for (int i = 0; i < 9; ++i) {
    const int row = top + i / 3, column = left + i % 3;
    if (row >= down.taps.value() || column >= across.taps.value()) continue;
    const int y = patch.starts[1] + row * down.dilation;
    const int x = patch.starts[0] + column * across.dilation;
    if (uint32_t(y) >= uint32_t(down.size) || uint32_t(x) >= uint32_t(across.size)) continue;
    const int tap = row * across.taps.value() + column;
    inputs[i] =
        __ldg(reinterpret_cast<const float4*>(patch.image + (y * down.stride + x * across.stride)));
    factors[i] = __ldg(reinterpret_cast<const float4*>(weights + tap * p.tap_stride));
  }
#pragma unroll
  for (int i = 0; i < 9; ++i) {
    sums = {fmaf(inputs[i].x, factors[i].x, sums.x), fmaf(inputs[i].y, factors[i].y, sums.y),
            fmaf(inputs[i].z, factors[i].z, sums.z), fmaf(inputs[i].w, factors[i].w, sums.w)};
  }
}

__device__ __forceinline__ uint32_t PairOfBFloat16(float low, float high) {
  return RoundToBFloat16(low) | uint32_t{RoundToBFloat16(high)} << 16;
}

}  // namespace products

PTERUN_KERNEL(ConvolveDirectly) {
  using namespace products;
  const int64_t count = int64_t{p.pixels} * p.outputs;
  for (int64_t i = ThreadInGrid(); i < count; i += ThreadsInGrid()) {
    const int pixel = int(i / p.outputs), output = int(i - int64_t{pixel} * p.outputs);
    int group = output;
    const int column = p.columns.Split(group);
    const Patch patch = LineOf(p.input, group, pixel);
    const float* const weights = p.weights + group * p.group_stride + column;
    float sum = 0;
#pragma unroll 1
    for (int tap = 0; tap < p.taps; ++tap) {
      const int at = FindTap(p.input, patch, tap);
      if (at < 0) continue;
#pragma unroll 2
      for (int channel = 0; channel < p.input.channels.value(); ++channel) {
        sum = fmaf(__ldg(patch.image + at + channel * p.input.channel_stride),
                   __ldg(weights + tap * p.tap_stride + channel * p.channel_stride), sum);
      }
    }
    p.result[i] = Finish(p.epilogue, sum, output, i);
  }
}

PTERUN_KERNEL(ConvolveDepthwise) {
  using namespace products;
  const int64_t count = int64_t{p.pixels} * p.outputs;
  for (int64_t i = 4 * ThreadInGrid(); i < count; i += 4 * ThreadsInGrid()) {
    const int pixel = int(i / p.outputs), channel = int(i - int64_t{pixel} * p.outputs);
    const Patch patch = LineOf(p.input, channel, pixel);
    float4 sums = {0, 0, 0, 0};
#pragma unroll 1
    for (int top = 0; top < p.input.axes[1].taps.value(); top += 3) {
#pragma unroll 1
      for (int left = 0; left < p.input.axes[0].taps.value(); left += 3) {
        AddNineTaps(p, patch, p.weights + channel, top, left, sums);
      }
    }
    float results[1][4] = {{sums.x, sums.y, sums.z, sums.w}};
    const int channels[] = {channel, channel + 1, channel + 2, channel + 3};
    const int64_t rows[] = {i};
    const int columns[] = {0, 1, 2, 3};
    Finish(p.epilogue, results, channels, rows, columns);
    *reinterpret_cast<float4*>(p.result + i) = {results[0][0], results[0][1], results[0][2],
                                                results[0][3]};
  }
}

PTERUN_KERNEL(UnfoldPatches) {
  using namespace products;
  const int64_t count = int64_t{p.rows} * p.depth;
  for (int64_t i = 4 * ThreadInGrid(); i < count; i += 4 * ThreadsInGrid()) {
    const int row = int(i / p.depth), k = int(i - int64_t{row} * p.depth);
    const float* const at = Find(p.input, LineOf(p.input, 0, row), k);
    float4 x = {0, 0, 0, 0};
    if (at) x = __ldg(reinterpret_cast<const float4*>(at));
    *reinterpret_cast<uint2*>(p.bfloat16 + i) = {PairOfBFloat16(x.x, x.y),
                                                 PairOfBFloat16(x.z, x.w)};
  }
}

}  // namespace pterun::cuda
