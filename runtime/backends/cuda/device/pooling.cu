#include "runtime/backends/cuda/device/elements.cuh"
#include "runtime/backends/cuda/device/images.h"
#include "runtime/backends/cuda/device/threads.cuh"

namespace pterun::cuda {
namespace pooling {

// The input positions along one axis that an output position pools.
struct Reach {
  int64_t first;
  int64_t end;
  int64_t padded_count;  // Ceil mode can take a window past the padding, which never counts.
};

__device__ __forceinline__ int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }

__device__ __forceinline__ Reach ReachOf(const PooledAxis& axis, int64_t size, int64_t position) {
  const int64_t start = position * axis.stride - axis.padding;
  int64_t before = -start - 1;
  const int64_t first =
      start >= 0 ? start : axis.dilation.value() - 1 - axis.dilation.Split(before);
  return {first, Least(start + axis.span, size), Least(axis.span, size + axis.padding - start)};
}

__device__ __forceinline__ Reach AdaptiveReach(const Divisor& outputs, int64_t size,
                                               int64_t position) {
  int64_t first = position * size, end = first + size + outputs.value() - 1;
  outputs.Split(first);
  outputs.Split(end);
  return {first, end, end - first};
}

}  // namespace pooling

PTERUN_KERNEL(PoolMaxima) {
  const ImagePair& images = p.images;
  for (int64_t i = ThreadInGrid(); i < images.pixels.count; i += ThreadsInGrid()) {
    const auto at = images.pixels.Locate(i);
    const pooling::Reach rows = pooling::ReachOf(p.axes[0], images.sizes[0], at.of[1]);
    const pooling::Reach columns = pooling::ReachOf(p.axes[1], images.sizes[1], at.of[2]);
    float best = p.lowest;
    int64_t where = -1;
#pragma unroll 1
    for (int64_t y = rows.first; y < rows.end; y += p.axes[0].dilation.value()) {
#pragma unroll 1
      for (int64_t x = columns.first; x < columns.end; x += p.axes[1].dilation.value()) {
        const float value = LoadFloat(images.from, images.dtype,
                                      at.of[0] + y * images.strides[0] + x * images.strides[1]);
        if (where < 0 || value > best || value != value) {
          best = value;
          where = y * images.sizes[1] + x;
        }
      }
    }
    StoreFloat(images.to, images.dtype, i, best);
    if (p.positions) p.positions[i] = where;
  }
}

PTERUN_KERNEL(PoolAverages) {
  const ImagePair& images = p.images;
  for (int64_t i = ThreadInGrid(); i < images.pixels.count; i += ThreadsInGrid()) {
    const auto at = images.pixels.Locate(i);
    const auto reach = [&](int axis, int64_t position) {
      return p.is_adaptive ? pooling::AdaptiveReach(p.outputs[axis], images.sizes[axis], position)
                           : pooling::ReachOf(p.axes[axis], images.sizes[axis], position);
    };
    const pooling::Reach rows = reach(0, at.of[1]), columns = reach(1, at.of[2]);
    const float* const plane = static_cast<const float*>(images.from) + at.of[0];
    float sum = 0;
#pragma unroll 1
    for (int64_t y = rows.first; y < rows.end; ++y) {
#pragma unroll 4
      for (int64_t x = columns.first; x < columns.end; ++x) {
        sum += plane[y * images.strides[0] + x * images.strides[1]];
      }
    }
    const int64_t divisor = p.divisor ? p.divisor
                            : p.counts_padding
                                ? rows.padded_count * columns.padded_count
                                : (rows.end - rows.first) * (columns.end - columns.first);
    const bool is_empty = rows.end <= rows.first || columns.end <= columns.first;
    static_cast<float*>(images.to)[i] = is_empty ? 0 : sum / float(divisor);
  }
}

}  // namespace pterun::cuda
