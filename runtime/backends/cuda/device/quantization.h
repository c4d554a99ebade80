// The choice of scales and zero points, and lookups in quantized tables.
#pragma once

#include "runtime/backends/cuda/device/strided.h"

namespace pterun::cuda {

// Each block finds the interval that holds zero and a run of `length` dense elements, passing over
// NaNs. The last run may be shorter.
struct ChooseQuantizationArguments {
  enum class Result : int32_t {
    kInterval,  // Its two ends go to `scales`, for a second launch.
    kForTensor,
    kForToken,
  };

  const void* from;
  pterun_dtype dtype;
  int64_t count;
  int64_t length;
  int64_t runs;
  Result result;
  int32_t min;
  int32_t max;
  float smallest_scale;  // Only for a tensor.
  void* scales;
  void* zero_points;
  pterun_dtype scale_dtype;
  pterun_dtype zero_point_dtype;
};
PTERUN_DECLARE_KERNEL(ChooseQuantization, ChooseQuantizationArguments, 256);

// Fills a row-major output with (value - zero point) * scale.
struct EmbedQuantizedArguments {
  struct Matrix {
    const void* data;
    pterun_dtype dtype;
    int64_t row_stride;
    int64_t column_stride;
  };

  void* to;
  pterun_dtype dtype;
  int64_t count;
  const int64_t* indices;
  int64_t rows;
  int32_t bits;
  Divisor width;
  Divisor group_size;
  Matrix table;
  Matrix scales;
  Matrix zero_points;  // Its data may be null.
  Fault* fault;
};
PTERUN_DECLARE_KERNEL(EmbedQuantized, EmbedQuantizedArguments, 256);

}  // namespace pterun::cuda
