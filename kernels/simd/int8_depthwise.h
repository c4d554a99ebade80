// A 3 x 3 depthwise convolution from int8 to int8, for CPUs with dot products of bytes.
#pragma once

#include <algorithm>

#include "kernels/simd/tiles.h"

namespace pterun::simd {

// Neighbouring output pixels, which are channels-last.
struct Int8DepthwiseLine {
  // A group is the channels that a vector of bytes holds. The last overlaps the one before it.
  static int64_t FirstChannel(int64_t group, int64_t channels, int lanes) {
    return std::min(group * 4 * lanes, channels - 4 * lanes);
  }
  // What each group has packed. An array is four vectors of words, and vector v has channels 4 v to
  // 4 v + 3 of every sixteen.
  enum Array {
    kWeights,     // One for each column of the window. A word is its three rows and a zero.
    kStarts = 3,  // Of the sums. They take away what the zero point adds.
    kScales,
    kBiases,
    kArrays,
  };

  const int8_t* rows[3];  // Of the input, or null beside it.
  int64_t width;          // Of the input.
  int64_t first_column;   // Of the first pixel's window.
  int64_t stride;
  int64_t dilation;
  int64_t channels;  // At least one group.
  const Word* packed;
  int8_t zero_point;
  int8_t* output;
  int64_t pixels;
  float min;  // The bounds must lie within int8.
  float max;
};

struct Int8DepthwiseKernel {
  void (*run)(const Int8DepthwiseLine&);  // Null without the instructions.
  int input_offset;                       // How much higher it sees each input.
};

}  // namespace pterun::simd
