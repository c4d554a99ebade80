// Packed convolutions that can run on a part of their images, alone or one after another.
#pragma once

#include "kernels/engines/convolver.h"
#include "kernels/engines/quantized_weights.h"

namespace pterun {

// A convolution over at most two axes, which in float32 has one group or is depthwise. Its
// arguments begin at `first`: those of quantized::kInt8Convolution if its input is int8, and else
// of fused::kConvolution.
class Layer {
 public:
  // Only the input's dtype and shape matter.
  Layer(Workspace& space, size_t first, const Tensor& input);

  // The input as Run() takes it. One that another layer gives is so already, or needs only
  // rounding to bfloat16, or is refused.
  const std::byte* Read(Workspace& space, const Tensor& input) const;

  // On `images` that have this window, which may be a part of the layer's own. `at` counts the
  // output's elements before that part.
  void Run(const void* input, const Window& window, int64_t images, void* output,
           int64_t at = 0) const;

  bool takes_bfloat16() const { return layout.operands == Operands::kBfloat16; }
  int64_t input_pixel_bytes() const;
  int64_t output_pixel_bytes() const { return geometry.filter.outputs() * ElementSize(dtype); }

  const DType dtype;
  const Geometry geometry;
  const PackedLayout layout;
  const float* const packed;
  Epilogue epilogue;  // With no residual.

 private:
  const int64_t plane_stride_;  // Of an input that stays row-major. Otherwise 0.
  const Chain activation_;
  std::optional<Quantized> quantized_;
  float zero_point_ = 0;
};

// Takes bands of rows through all the layers, so that what lies between them stays in each core's
// own cache. Only takes its scratch memory while the workspace is planning.
void RunLayers(Workspace& space, std::span<const Layer* const> layers, const Tensor& input,
               const Tensor& output);

}  // namespace pterun
