// Products of a few rows with quantized weights, whose time is that of reading the weights.
#pragma once

#include "runtime/backends/cuda/device/epilogue.h"
#include "runtime/backends/cuda/device/operands.h"

namespace pterun::cuda {
namespace products {

inline constexpr int kDecodingThreads = 512;
inline constexpr int kChunkBytes = 16;  // What a lane loads at once.
inline constexpr int kChunksInFlight = 4;
inline constexpr int kStagedBytes = 32768;  // For a block's rows, as int8 or float32.
inline constexpr int kMaxLayers = 3;

// Layers that read one input. Each has blocks of its own along x, which stage the input themselves,
// and y runs over groups of rows.
struct Decoding {
  struct Layer {
    QuantizedMatrix weights;  // Its lines and blocks are whole chunks, and aligned.
    float* result;            // Dense.
    Epilogue epilogue;
    int32_t columns;
    int32_t first_block;
    int32_t blocks;
  };

  const float* input;  // Dense, in aligned quads.
  int32_t rows;
  int32_t depth;
  int32_t slice_rows;  // How many rows share a scale when they are rounded.
  int32_t lane_bits;   // From 2 to 5. That power of two of lanes share a column.
  int32_t layer_count;
  Layer layers[kMaxLayers];
};

// Gives each slice the values that it has after rounding to int8. A block takes one.
struct Rounding {
  const float* input;
  float* rounded;
  int64_t length;
};

}  // namespace products

// These round the input to int8, and take one row or four.
PTERUN_DECLARE_KERNEL(DecodeInt4, products::Decoding, products::kDecodingThreads, 1);
PTERUN_DECLARE_KERNEL(DecodeInt8, products::Decoding, products::kDecodingThreads, 1);
PTERUN_DECLARE_KERNEL(DecodeInt4FourRows, products::Decoding, products::kDecodingThreads, 1);
PTERUN_DECLARE_KERNEL(DecodeInt8FourRows, products::Decoding, products::kDecodingThreads, 1);
// These take one row as it is.
PTERUN_DECLARE_KERNEL(DecodeInt4Unrounded, products::Decoding, products::kDecodingThreads, 1);
PTERUN_DECLARE_KERNEL(DecodeInt8Unrounded, products::Decoding, products::kDecodingThreads, 1);

PTERUN_DECLARE_KERNEL(RoundSlices, products::Rounding, products::kDecodingThreads);

}  // namespace pterun::cuda
