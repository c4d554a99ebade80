// Pooling and resizing, with a thread for each element of the output.
#pragma once

#include "runtime/backends/cuda/device/strided.h"

namespace pterun::cuda {

// The last two axes are rows and columns. Pairs of things below are for those, in that order.
struct ImagePair {
  void* to;  // Dense, in the order of `pixels`.
  const void* from;
  pterun_dtype dtype;  // Of both.
  int64_t sizes[2];    // Of `from`.
  int64_t strides[2];
  // For each element of `to`: the start of its plane in `from`, its row and its column.
  Strided<3> pixels;
};

struct PooledAxis {
  int64_t span;  // From the first tap to the last, both included.
  int64_t stride;
  int64_t padding;
  Divisor dilation;
};

struct MaxPoolArguments {
  int64_t* positions;  // Laid out as the output. May be null.
  float lowest;        // The result of a window that lies wholly in the padding.
  PooledAxis axes[2];
  ImagePair images;
};
PTERUN_DECLARE_KERNEL(PoolMaxima, MaxPoolArguments, 256);

struct AveragePoolArguments {
  int32_t is_adaptive;  // If so `outputs` decides the windows, and otherwise `axes`.
  int32_t counts_padding;
  int64_t divisor;  // 0 to divide by the count.
  Divisor outputs[2];
  PooledAxis axes[2];
  ImagePair images;
};
PTERUN_DECLARE_KERNEL(PoolAverages, AveragePoolArguments, 256);

struct ResizeArguments {
  float steps[2];  // Input pixels for each output pixel.
  int32_t keeps_size[2];
  float centre;      // Of a pixel, for ResizeBilinear: 0 if the corners align, and otherwise 0.5.
  int32_t is_cubic;  // For ResizeAntialiased.
  ImagePair images;
};
PTERUN_DECLARE_KERNEL(ResizeNearest, ResizeArguments, 256);
PTERUN_DECLARE_KERNEL(ResizeBilinear, ResizeArguments, 256);
PTERUN_DECLARE_KERNEL(ResizeAntialiased, ResizeArguments, 256);

// As PyTorch numbers them.
enum class GridInterpolation : int32_t { kBilinear, kNearest, kBicubic };
enum class GridBorder : int32_t { kZeros, kReplicate, kReflect };

struct GridArguments {
  const float* points;  // Dense pairs of a column and a row, each from -1 to 1 within the image.
  GridInterpolation interpolation;
  GridBorder border;
  int32_t aligns_corners;
  ImagePair images;  // Its `pixels` give the offset of a point in place of the row.
};
PTERUN_DECLARE_KERNEL(SampleGrid, GridArguments, 256);
// Cubic weights have both signs, and in float32 their sum loses digits at an edge in the image.
PTERUN_DECLARE_KERNEL(SampleGridInDouble, GridArguments, 256, 2);

}  // namespace pterun::cuda
