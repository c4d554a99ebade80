// The inner loops that are compiled once per instruction set. All work on float32.
#pragma once

#include <cstdint>

namespace pterun::simd {

inline constexpr int kMaxTileRows = 8;
inline constexpr int kMaxTileVectors = 4;

// A few rows of C by one panel of columns: C = A B, over a block of the shared axis.
struct GemmTile {
  // A is gathered: `taps` runs of `depth` floats for each row, at a[tap * kMaxTileRows + row].
  const float* const* a;
  int64_t taps;
  int64_t depth;
  // taps * depth rows of whole vectors.
  const float* b;
  float* c;
  int64_t c_stride;
  int64_t columns;

  // The first block starts from the bias, or zero if that is null. Later ones start from C.
  bool is_first;
  const float* bias;
  // The last block adds the residual, which is null or laid out like C, and clamps.
  bool is_last;
  const float* residual;
  float min;
  float max;

  // Weights that are needed next. One address is prefetched for each step of the shared axis.
  const char* prefetch;
  int64_t prefetch_step;
};

// Neighbouring output pixels of a depthwise convolution that have the same taps inside the image.
// Pixels are channels-last, and strides are in floats.
struct DepthwiseRun {
  const float* input;    // The first tap of the first pixel.
  const float* weights;  // That tap's, one for each channel. Those of a tap row follow one another.
  int64_t channels;
  int64_t pixels;
  int64_t pixel_stride;
  int64_t tap_rows;
  int64_t tap_columns;
  int64_t tap_row_stride;
  int64_t tap_column_stride;
  int64_t weight_row_stride;
  float* output;
  const float* bias;      // May be null.
  const float* residual;  // May be null.
  float min;
  float max;
};

struct Kernels {
  // `to` may be `from`.
  using Map = void (*)(float* to, const float* from, int64_t count);
  using Gemm = void (*)(const GemmTile&);

  const char* name;
  int lanes;

  int tile_vectors;                          // The widest tile that the registers hold.
  int tile_rows[kMaxTileVectors];            // The tallest, by vectors - 1.
  Gemm gemm[kMaxTileVectors][kMaxTileRows];  // By vectors - 1 and rows - 1.
  void (*depthwise)(const DepthwiseRun&);

  Map exp, tanh, erf, sigmoid, gelu, gelu_tanh;

  // One row each; `count` is at least 1.
  Map softmax, log_softmax;
  // Replaces x with exp(y - max y), where y = scale x + mask, and gives their sum. The mask may be
  // null. If every y is -inf, they and the sum are zero.
  float (*weigh)(float* row, int64_t count, float scale, const float* mask);
  // `scale` and `shift` may be null. Also gives the mean and 1 / sqrt(variance + epsilon).
  void (*layer_norm)(float* to, const float* from, int64_t count, const float* scale,
                     const float* shift, float epsilon, float* mean, float* inverse_deviation);
};

// The best set that this CPU runs and PTERUN_ISA allows. The same for the life of the process,
// because packed weights depend on it.
const Kernels& Active();

// Throws if PTERUN_ISA is set to no known name.
void CheckIsaSetting();

}  // namespace pterun::simd
