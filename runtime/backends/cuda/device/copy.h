// Copies between tensors of one shape. In each Strided, operand 0 is `to` and operand 1 is `from`.
#pragma once

#include "runtime/backends/cuda/device/conversions.h"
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

inline constexpr int kMaxParts = 10;
inline constexpr int kMaxPartAxes = 4;

// The layout counts elements if the dtypes differ, and otherwise words.
struct CopiedPart {
  void* to;
  const void* from;  // If it is null, each word gets the pattern.
  Bits pattern[2];
  pterun_dtype to_dtype;
  pterun_dtype from_dtype;
  int32_t bytes;
  uint32_t first_block;
  uint32_t blocks;
  Strided<2, kMaxPartAxes> layout;
};

struct CopyPartsArguments {
  int32_t count;
  CopiedPart parts[kMaxParts];
};
PTERUN_DECLARE_KERNEL(CopyParts, CopyPartsArguments, 256);

// Operand 2 is an element's column less its row. Those past the diagonal become zero.
struct LowerTriangleArguments {
  void* to;
  const void* from;
  int32_t bytes;
  int64_t diagonal;
  Strided<3> layout;
};
PTERUN_DECLARE_KERNEL(LowerTriangle, LowerTriangleArguments, 256);

// The start and the step are float64 for a floating-point dtype, and otherwise int64.
struct ArangeArguments {
  void* to;
  pterun_dtype dtype;
  int64_t count;
  Bits start;
  Bits step;
};
PTERUN_DECLARE_KERNEL(Arange, ArangeArguments, 256);

}  // namespace pterun::cuda
