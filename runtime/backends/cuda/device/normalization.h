#pragma once

#include "runtime/backends/cuda/device/strided.h"

namespace pterun::cuda {

// A thread keeps this many elements of a row in registers, and reads any others again for each
// pass.
inline constexpr int kHeldElements = 16;

struct RowArguments {
  float* to;  // Dense.
  const float* from;
  // For the norms. Any may be null.
  const float* scale;
  const float* shift;
  float* means;
  float* inverse_deviations;
  int64_t length;
  double share;  // 1 / length
  float epsilon;
  int32_t is_log;   // For the softmax.
  int32_t lanes;    // The threads of one row: a power of two.
  Strided<1> rows;  // Where each starts in `from`. Its elements are neighbours.
};
PTERUN_DECLARE_KERNEL(SoftmaxRows, RowArguments, 256);
PTERUN_DECLARE_KERNEL(LayerNormRows, RowArguments, 256);
PTERUN_DECLARE_KERNEL(RmsNormRows, RowArguments, 256);

// (from - mean - rest) * inverse deviation * scale + shift
struct ChannelNormArguments {
  float* to;  // Dense, in the layout's order.
  const float* from;
  const float* means;
  const float* rests;  // May be null.
  // One of these two is null.
  const float* inverse_deviations;
  const float* variances;
  // Either may be null.
  const float* scale;
  const float* shift;
  float epsilon;      // For the variances.
  Strided<3> layout;  // In `from`, the statistics, and the scale and shift.
};
PTERUN_DECLARE_KERNEL(NormalizeChannels, ChannelNormArguments, 256);

}  // namespace pterun::cuda
