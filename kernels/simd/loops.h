// The inner loops of all but the packed products and attention. Strides are in elements.
#pragma once

#include <cmath>

#include "kernels/simd/kernels.h"
#include "kernels/simd/signal_winograd.h"

namespace pterun::simd {

// `count` lines of `length` elements each, both at least 1. Rows are dense and lie `stride` apart.
// Columns lie side by side, and their elements `stride` apart.
struct Lines {
  const float* data;
  int64_t count;
  int64_t length;
  int64_t stride;
};

// Each gives one result for each line, which does not depend on the other lines.
struct Reducers {
  void (*sum)(double* sums, const Lines&);
  // Sums each element's distance from its line's pivot, and the square of that.
  void (*distances)(double* sums, double* squares, const double* pivots, const Lines&);
  // The first NaN, or else the first element that no other beats. `positions` may be null.
  using Extreme = void (*)(float* values, int32_t* positions, const Lines&);
  Extreme max, min;
};

// clamp((x - centre) * factor + shift, min, max), with the first three for each column. A null
// array leaves its step out.
struct Scaling {
  const float* centres = nullptr;
  const float* factors = nullptr;
  const float* shifts = nullptr;
  float min = -INFINITY;
  float max = INFINITY;

  Scaling From(int64_t column) const {
    const auto from = [&](const float* array) { return array ? array + column : nullptr; };
    return {from(centres), from(factors), from(shifts), min, max};
  }
};

// Pools a box of channels-last pixels, which must not be empty.
template <typename Element>
struct PoolBox {
  const Element* corner;
  int64_t counts[3];
  int64_t strides[3];
  int64_t channels;
  // So many boxes lie `step` apart, and their results side by side. With positions there is one.
  int64_t run = 1;
  int64_t step = 0;
};

// Rows that hold their padding, as windows of `taps` elements that start `step` apart.
struct RowWindows {
  Lines rows;  // Their length is that of the result. A vector of windows past it can be read.
  int64_t taps;
  int64_t step;  // Up to kLongestWindowStep.
  int64_t dilation;
};
inline constexpr int kLongestWindowStep = 4;

// Complex numbers, as an array for each part. Point i of transform t is at i * transforms + t.
struct Split {
  double* real;
  double* imaginary;
};

// A complex number here is two doubles.
struct FourierLoops {
  // One pass of Stockham's algorithm, which needs no reordering. It splits `stride` interleaved
  // transforms of `radix * count` points into `radix` times as many of `count`. The radix is 2, 4,
  // 8 or odd, and roots[k] is exp(-2 pi i k / (radix * count * stride)).
  void (*pass)(Split to, Split from, const double* roots, int radix, int64_t count, int64_t stride,
               int64_t transforms);
  // Multiplies each point by its factor.
  void (*twist)(Split, const double* factors, int64_t points, int64_t transforms);
  // to[k] = a + b + factors[k] (a - b), where a = from[k] and b = conj(from[half - k]).
  void (*fold)(Split to, Split from, const double* factors, int64_t half, int64_t points,
               int64_t transforms);

  // From and to at most a vector of lines of complex64. The stride is in floats.
  struct Movers {
    void (*load)(Split to, const float* from, int64_t stride, int64_t points, int64_t transforms);
    void (*store)(float* to, int64_t stride, Split from, int64_t points, int64_t transforms,
                  double scale);
  };
  Movers rows, columns;
};
inline constexpr int kMaxRadix = 13;

// C += A B, or C = A B if it is the first part. A row of B is padded to `Loops::strip_width`.
template <typename T>
struct StripProduct {
  const T* a;
  int64_t a_stride;
  const T* b;
  T* c;
  int64_t c_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool is_first;
};

// The same in float32, on B where it lies.
struct FewRowsProduct : StripProduct<float> {
  int64_t b_stride;
};

// One line of each of a few output planes, from planes of input that are padded already. The stride
// along the line is 1.
struct PlanarLine {
  const float* input;  // The first tap of the first pixel.
  int64_t channels;
  int64_t channel_stride;
  std::span<const int64_t> taps;  // How far each lies from the first.
  const float* weights;           // Those of the outputs lie side by side.
  int64_t channel_weight_stride;
  int64_t tap_weight_stride;
  float* output;
  int64_t plane_stride;
  int64_t pixels;
  const float* factors;  // May be null.
  const float* bias;     // May be null.
};
inline constexpr int kMaxPlanes = 4;

// The two input pixels around an output pixel, and the second one's weight.
template <typename T>
struct Neighbours {
  int64_t first;
  int64_t second;
  T weight;
};

// A channels-last image of at most 2^24 pixels, at pairs of coordinates from -1 to 1.
struct ImageSampling {
  float* to;
  const float* points;
  int64_t count;
  const float* image;
  int64_t height;
  int64_t width;
  int64_t channels;
  bool aligns_corners;
  bool stays_inside;  // Or it is zero outside.
  bool reflects;      // Or a point outside takes the edge.
  bool takes_nearest;
};

struct Loops {
  // to[i] = table[from[i]], of 256 entries.
  void (*look_up)(uint8_t* to, const uint8_t* from, int64_t count, const uint8_t* table);
  // Of each column of dense rows, exactly.
  void (*sum_bytes)(double* sums, const int8_t* from, int64_t rows, int64_t columns);
  // Keeps every bit.
  void (*copy_rows)(float* to, int64_t stride, const Lines& rows);
  // Adds each row to one of `to`. Those must not overlap.
  void (*add_to_rows)(float* to, int64_t stride, const Lines& rows);
  // Copies the `count` rows that start at these offsets. `length` is at least 1.
  void (*pick_rows)(float* to, const float* from, const int64_t* offsets, int64_t count,
                    int64_t length);
  // Adds each row, in their order, to the one at its offset, if that is from `begin` to `end`.
  void (*add_rows_at)(float* to, const int64_t* offsets, int64_t begin, int64_t end,
                      const Lines& rows);
  // `to` may be the rows themselves.
  void (*scale_rows)(float* to, int64_t stride, const Lines& rows, const Scaling&);
  // By the first entry of each array, none of which is null.
  void (*scale_alike)(float* to, const float* from, int64_t count, const Scaling&);
  // Makes columns of rows.
  void (*transpose)(float* to, int64_t stride, const Lines& rows);
  // to[i] = from[offsets[i]]. The offsets are below `room`, which is below 2^31.
  void (*gather)(float* to, const float* from, const int64_t* offsets, int64_t count, int64_t room);
  // The same offsets in each of the rows, whose length is that of `offsets`. The result is dense.
  // `starts` is null, or has a further offset for each row.
  void (*gather_rows)(float* to, const Lines& rows, const int64_t* offsets, const int64_t* starts);

  Reducers rows, columns;
  void (*product_of_columns)(double* products, const Lines&);
  // `to` has the same stride, and may be the columns themselves.
  void (*softmax_of_columns)(float* to, const Lines&, bool is_log);
  // The sum of each column, with a weight for each position.
  void (*blend)(float* to, const Lines& columns, const float* weights);
  // Adds `count` rows of `length` to `to`, each times its weight.
  void (*add_rows)(float* to, const float* const* rows, const float* weights, int64_t count,
                   int64_t length);
  // Writes each row times the factors, element by element.
  void (*multiply_rows)(float* to, int64_t stride, const Lines& rows, const float* factors);
  void (*max_pool)(float* to, const PoolBox<float>&);
  // Also gives the position of the last NaN, or else of the first maximum. The box's corner has
  // position `first`, and its axes take these steps. All must be below 2^31.
  void (*max_pool_with_positions)(float* to, int64_t* positions, const PoolBox<float>&,
                                  int64_t first, const std::array<int64_t, 3>& steps);
  void (*max_pool_int8)(int8_t* to, const PoolBox<int8_t>&);
  void (*average_pool)(float* to, const PoolBox<float>&, float divisor);
  void (*max_pool_rows)(float* to, int64_t stride, const RowWindows&);
  // Each sum is divided by the product of a number for its row and one for its column.
  void (*average_pool_rows)(float* to, int64_t stride, const RowWindows&, const float* row_divisors,
                            const float* column_divisors);
  // Gives dense rows of as many elements as `pixels`, which never step back.
  void (*interpolate_rows)(float* to, const Lines& rows, std::span<const Neighbours<float>> pixels);
  // Writes dense pixels. Those of the line lie `stride` apart.
  void (*interpolate)(float* to, const float* line, std::span<const Neighbours<float>> pixels,
                      int64_t stride, int64_t channels);
  // Null without fused multiply-adds, which the positions need to round as PyTorch's do.
  void (*sample_bilinearly)(const ImageSampling&);
  // In float64, since weights of both signs lose digits at an edge in the image.
  void (*sample_bicubically)(const ImageSampling&);

  FourierLoops fourier;
  SignalWinograd signal_winograd;

  void (*multiply_few_rows)(const FewRowsProduct&);
  int strip_width;
  void (*multiply_float64)(const StripProduct<double>&);
  void (*multiply_int64)(const StripProduct<int64_t>&);

  // As DepthwiseKernels::run, for groups of several channels. `group_outputs` is a power of two
  // below the number of lanes, and at least `group_inputs`. The weights are [taps, group_inputs,
  // channels].
  void (*narrow_groups)(const DepthwiseRun<float>&, int group_inputs, int group_outputs);
  void (*planar[kMaxPlanes])(const PlanarLine&);  // By outputs - 1.
};

inline const Loops& ActiveLoops() { return *Active().loops; }

}  // namespace pterun::simd
