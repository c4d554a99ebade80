// The inner loops of attention. Strides are in elements.
#pragma once

#include "kernels/simd/tiles.h"

namespace pterun::simd {

template <typename Element>
struct Rows {
  const Element* data;
  int64_t count;
  int64_t length;
  int64_t stride;
};

// Row i holds (value - zero_points[i * zero_point_stride]) * scales[i * scale_stride].
struct QuantizedRows {
  Rows<int8_t> values;
  const float* scales;
  int64_t scale_stride;
  const int8_t* zero_points;
  int64_t zero_point_stride;
};

// C = A B on operands that are not packed. A word holds a float32, or two bfloat16 that follow one
// another along the shared axis.
struct StridedProduct {
  const void* a;
  int64_t a_stride;  // Between rows.
  int64_t a_step;    // Along the shared axis.
  const void* b;
  int64_t b_stride;
  float* c;
  int64_t c_stride;
  int64_t rows;
  int64_t columns;  // Whole vectors.
  int64_t depth;    // In words, and at least 1.
  // If set, each row of C is multiplied by its factor, and the product is added to that.
  const float* factors = nullptr;
  Rows<float> upcoming{};  // To be fetched meanwhile: no rows, or one for each row of C.
};

// scores[query * stride + key] = the dot product of two rows, up to whole vectors of keys.
struct DotProducts {
  Rows<float> queries;
  Rows<float> keys;
  float* scores;
  int64_t stride;
  // No rows, or one for each key. If there are any, they and later keys are fetched meanwhile.
  Rows<float> upcoming;
};

// One step of an online softmax. With y = scale * score + mask, each score of a block of keys
// becomes the weight 2^kLift exp(y - the query's highest y so far). A y of -inf gives zero.
//
// The arrays have an element for each query, up to whole vectors.
struct SoftmaxStep {
  // Keeps the least weight that float32 has far from subnormal, which is very slow on some CPUs.
  static constexpr int kLift = 50;

  float* scores;
  int64_t stride;
  int64_t queries;
  int64_t keys;
  float scale;                // Positive.
  const float* const* masks;  // May be null. Rows that begin at the block's first key.
  bool masks_fill;            // Whether y is just the mask, where that is not 0.
  const int32_t* limits;      // May be null. Keys from here on get no weight, whatever their score.
  float* highest;             // Updated.
  float* sums;                // Of all the weights so far. Updated.
  float* factors;             // Set to what the earlier weights must be multiplied by.
};

struct AttentionKernels {
  // How many of a mask's first `count` are left without those at their end that are <= -FLT_MAX.
  int64_t (*trim_mask)(const float* mask, int64_t count);
  // Writes row i times factors[i] at to + offsets[i], which may be the row itself. Bit i of the
  // result is set if that is not all finite.
  uint64_t (*scale)(float* to, const int64_t* offsets, const Rows<float>&, const float* factors);

  // These pad each row that they write with zeros, up to whole vectors.
  void (*copy)(float* to, int64_t stride, const Rows<float>&, float factor);
  void (*dequantize)(float* to, int64_t stride, const QuantizedRows&);
  // With a factor of 1 it changes no bit, so it can move words.
  void (*transpose)(float* to, int64_t stride, const Rows<float>&, float factor);

  void (*dot)(const DotProducts&);
  void (*multiply)(const StridedProduct&);
  // On scores[query * stride + key], with room for whole vectors of keys.
  void (*softmax_of_rows)(const SoftmaxStep&);
  // On scores[key * stride + query], with room for whole vectors of queries and fours of keys.
  void (*softmax_of_columns)(const SoftmaxStep&);

  // Null without the CPU's instructions. A word of `to` holds two neighbours in a row, or in a
  // column, and a zero follows an odd count. `to` may be the rows themselves.
  struct Bfloat16 {
    void (*round_rows)(float* to, int64_t stride, const Rows<float>&);
    void (*round_columns)(float* to, int64_t stride, const Rows<float>&);
    void (*multiply)(const StridedProduct&);
    // Leaves the weights as round_columns would.
    void (*softmax_of_columns)(const SoftmaxStep&);
  } bfloat16;
};

}  // namespace pterun::simd
