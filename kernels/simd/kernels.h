// The inner loops that are compiled once per instruction set.
#pragma once

#include "kernels/simd/chain.h"
#include "kernels/simd/int8_depthwise.h"
#include "kernels/simd/tiles.h"
#include "pterun/c_api.h"

namespace pterun::simd {

// Neighbouring output pixels of a depthwise convolution that have the same taps inside the image.
// Pixels are channels-last, and strides are in elements.
template <typename Element>
struct DepthwiseRun {
  const Element* input;  // The first tap of the first pixel.
  const float* weights;  // That tap's, one for each channel. Those of a tap row follow one another.
  int64_t channels;
  int64_t pixels;
  int64_t pixel_stride;
  int64_t tap_rows;
  int64_t tap_columns;
  int64_t tap_row_stride;
  int64_t tap_column_stride;
  int64_t weight_row_stride;
  Element* output;
  int64_t output_stride;  // Between pixels. Also the residual's.
  bool accumulates;       // Whether the sums start from the output.
  const float* factors;   // May be null. Not for int8.
  const float* bias;      // May be null.
  const float* residual;  // May be null.
  float min;              // For int8 the bounds must lie within it.
  float max;
  float zero_point;  // Of an int8 input.
};

// The same pixels of several lines, whose taps may lie beside the image. The image's pixels are
// as far apart as the taps, so under a dilation it is one phase of the whole.
// `input` is the image's corner, and the taps are the whole window's.
template <typename Element>
struct DepthwiseBand : DepthwiseRun<Element> {
  struct Axis {
    int64_t first;  // Where the first pixel's first tap lies.
    int64_t size;   // Of the input.
  };
  Axis x, y;
  int64_t lines;
  int64_t line_step;           // In rows of the input.
  int64_t output_line_stride;  // Also the residual's.
};

template <typename Element>
struct DepthwiseKernels {
  static constexpr int kWidestBand = 7;

  void (*run)(const DepthwiseRun<Element>&);
  // For the usual windows, whose pixels share each load of an input. By taps along the line - 1,
  // and stride - 1. The others are null.
  void (*band[kWidestBand][2])(const DepthwiseBand<Element>&);
};

// Steps over `rows` runs of `count` elements. The output may be an input. Integer results are
// rounded, and must be in range.
struct ChainRun {
  struct Operand {
    void* data;
    pterun_dtype dtype;    // float32, int8, uint8 or bool
    int64_t stride = 0;    // Between rows.
    bool repeats = false;  // Whether one element of an input stands for its whole row.
  };

  const chain::Step* steps;
  int step_count;
  const Operand* inputs;
  int input_count;
  Operand output;
  int64_t count;
  int64_t rows = 1;
};

// The transforms of Winograd's F(4 x 4, 3 x 3), on `count` channels. The 36 points of a transformed
// tile lie `stride` floats apart.
struct Winograd {
  // From 6 x 6 pixels.
  void (*input)(float* points, int64_t stride, const float* const* pixels, int64_t count);
  // Gives one row of six points from nine taps. `count` is whole vectors.
  void (*weights)(float* points, int64_t stride, int row, const float* taps, int64_t tap_stride,
                  int64_t count);

  // One row of six points' products, for tiles so few that each transformed weight is best used at
  // once, in its register. The bits are those of a product on what `weights` gives.
  static constexpr int64_t kFewTiles = 4;
  static constexpr int64_t kMostDepth = 128;
  struct FewTiles {
    int row;
    const float* points;  // [6, tiles, depth]
    int64_t point_stride;
    int64_t tile_stride;
    int64_t tiles;
    int64_t depth;
    const float* taps;  // [9, depth, width]
    int64_t tap_stride;
    int64_t width;  // Whole vectors.
    float* sums;    // [6, tiles, width]
    int64_t sum_stride;
    bool accumulates;
    // Fetched meanwhile: as much as a tap, and half that.
    const char* prefetch[2];
  };
  void (*multiply_few)(const FewTiles&);  // Null if the registers are too few.

  // Up to 4 x 4 pixels, which are finished as a tile of a product is.
  struct Output {
    float* corner;
    int64_t rows;
    int64_t columns;
    int64_t row_stride;
    int64_t column_stride;
    const float* factors;
    const float* bias;
    const float* residual;
    float min;
    float max;
    // How far the points' sum of magnitudes may exceed a pixel's largest channel. Each engine sets
    // it so that errors stay within about 1e-5 of that channel.
    float widest_range;
  };
  // Below this sum the output's transform cannot overflow.
  static constexpr float kLargestPoints = 1e37f;
  // The transforms mix all of a tile's inputs, so their rounding errors follow its largest. This
  // gives false if a pixel is too small to bear them, or if anything is not finite. The pixels must
  // then be computed in another way.
  bool (*output)(const Output&, const float* points, int64_t stride, int64_t count);
};

// The rows are dense.
struct LayerNormRows {
  float* to;
  const float* from;
  int64_t rows;
  int64_t length;
  const float* scale;  // May be null.
  const float* shift;  // May be null.
  float epsilon;
  float* means;
  float* inverse_deviations;  // 1 / sqrt(variance + epsilon)
};

// Each matrix of A times its vector of B. The rows of all the matrices are numbered together, as in
// C, and `count` of them are done from `first` on.
struct MatricesByVectors {
  const float* a;
  int64_t a_stride;
  int64_t a_batch_stride;
  const float* b;
  int64_t b_stride;
  float* c;
  int64_t rows;
  int64_t depth;
  int64_t first;
  int64_t count;
};

struct AttentionKernels;  // In attention.h.
struct ExpandingKernels;  // In expanding.h.
struct Functions;         // In functions.h.
struct Loops;             // In loops.h.
struct PairedKernels;     // In paired.h.

struct Kernels {
  // `to` may be `from`.
  using Map = void (*)(float* to, const float* from, int64_t count);

  const char* name;
  int lanes;

  int tile_vectors;  // The widest tile that the registers hold.
  Tiles tiles[int(Operands::kCount)];
  const Tiles& For(Operands operands) const { return tiles[int(operands)]; }
  // Without the CPU's instructions there are no such tiles.
  bool has_bfloat16() const { return For(Operands::kBfloat16).rows[0] > 0; }

  // Rounds neighbours into words. After an odd count comes a zero.
  void (*to_bfloat16)(Word* to, const float* from, int64_t count);
  // Word i holds first[i] and second[i]. `count` is whole vectors.
  void (*pair_as_bfloat16)(Word* to, const float* first, const float* second, int64_t count);
  // Rounds to the nearest of 256 even steps that cover the elements and hit zero, choosing them as
  // XNNPACK does. If an element is not finite, the scale is NaN. The numbers and their zero point
  // are `offset` higher, which may wrap them into unsigned bytes.
  void (*to_int8)(int8_t* to, const float* from, int64_t count, float offset, float* scale,
                  float* zero_point);

  DepthwiseKernels<float> depthwise;
  DepthwiseKernels<int8_t> depthwise_int8;
  Int8DepthwiseKernel depthwise_of_bytes;
  Winograd winograd;

  void (*chain)(const ChainRun&);
  Map exp, tanh, erf, sigmoid, gelu, gelu_tanh;

  const AttentionKernels* attention;
  const ExpandingKernels* expanding;
  const Functions* functions;
  const Loops* loops;
  const PairedKernels* paired;  // Null but for AVX-512.

  // Of dense rows, or of one. Their length is at least 1.
  void (*softmax)(float* to, const float* from, int64_t rows, int64_t length);
  Map log_softmax;
  void (*multiply_by_vectors)(const MatricesByVectors&);
  void (*layer_norm)(const LayerNormRows&);
  // `scale` may be null.
  void (*rms_norm)(float* to, const float* from, int64_t count, const float* scale, float epsilon);

  // One row of `count` pairs: neighbours with an angle for each pair, or the elements of its two
  // halves with an angle for each element.
  using Rotate = void (*)(float* to, const float* from, const float* cosines, const float* sines,
                          int64_t count);
  Rotate rotate_pairs, rotate_halves;
};

// The best set that this CPU runs and PTERUN_ISA allows. The same for the life of the process,
// because packed weights depend on it.
const Kernels& Active();

// Throws if PTERUN_ISA is set to no known name.
void CheckIsaSetting();

}  // namespace pterun::simd
