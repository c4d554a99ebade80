#pragma once

#include "kernels/engines/epilogue.h"
#include "runtime/toolkit/window.h"

namespace pterun {

// A depthwise convolution that is not transposed, on dense, channels-last images.
struct Depthwise {
  const Window& window;
  int64_t images;
  int64_t channels;
  DType dtype;  // float32, or int8 over at most two axes.
  const void* input;
  void* output;
  float zero_point = 0;  // Of an int8 input.
  // For float32 it also takes narrow groups, as simd::Loops has them. `channels` are the outputs.
  int group_inputs = 1;
  int group_outputs = 1;
};

// The weights are [taps, group_inputs, channels].
void RunDepthwise(const Depthwise& job, const float* weights, const Epilogue& epilogue);

}  // namespace pterun
