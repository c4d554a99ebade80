// Copies between tensors of one shape. In each Strided, operand 0 is `to` and operand 1 is `from`.
#pragma once

#include "runtime/backends/cuda/device/strided.h"

namespace pterun::cuda {

// The layout counts words of 1, 2, 4, 8 or 16 bytes.
struct CopyWordsArguments {
  void* to;
  const void* from;
  int32_t bytes;
  Strided<2> layout;
};
PTERUN_DECLARE_KERNEL(CopyWords, CopyWordsArguments, 256);

struct ConvertArguments {
  void* to;
  const void* from;
  pterun_dtype to_dtype;
  pterun_dtype from_dtype;
  Strided<2> layout;
};
PTERUN_DECLARE_KERNEL(Convert, ConvertArguments, 256);

inline constexpr int kTransposeTile = 32;

// For tensors that are dense along different axes. It converts too.
struct TransposeArguments {
  void* to;
  const void* from;
  pterun_dtype to_dtype;
  pterun_dtype from_dtype;
  Strided<2>::Axis read;     // The axis along which `from` is dense.
  Strided<2>::Axis written;  // The same for `to`.
  Divisor read_tiles;
  Divisor written_tiles;
  int64_t tiles;
  Strided<2> others;
};
PTERUN_DECLARE_KERNEL(Transpose, TransposeArguments, 256);

}  // namespace pterun::cuda
