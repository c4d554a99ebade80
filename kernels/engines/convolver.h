// Convolution over one to three axes, plain or transposed, on channels-last images.
#pragma once

#include "kernels/engines/gemm.h"

namespace pterun {

// The shape of a weight, and how it is packed. It is [outputs, inputs per group, taps...], or
// [inputs, outputs per group, taps...] if transposed.
class Filter {
 public:
  Filter(const Dims& sizes, int64_t groups, bool is_transposed, bool allows_bfloat16 = false);

  const Dims sizes;
  const int64_t groups;
  const bool is_transposed;
  const Operands operands;

  int axes() const { return sizes.size() - 2; }
  int64_t inputs() const { return is_transposed ? sizes[0] : sizes[1] * groups; }
  int64_t outputs() const { return is_transposed ? sizes[1] * groups : sizes[0]; }
  int64_t taps() const { return Product(DimSpan(sizes).subspan(2)); }
  // With one channel a group, vectors go across the groups and the weights are [taps, channels].
  bool is_depthwise() const { return groups > 1 && groups == sizes[0] && sizes[1] == 1; }
  // Or, if a vector holds the outputs of several groups, [taps, inputs per group, channels].
  bool goes_across_groups() const;

  PackedLayout layout() const;
  int64_t packed_words() const { return goes_across_groups() ? Product(sizes) : layout().words(); }
  void Pack(Workspace& space, float* packed, const Tensor& weight) const;
};

// The shapes in a convolution.
struct Geometry {
  // These arguments follow one another, from `first`.
  enum { kStride, kPadding, kDilation, kTransposed, kOutputPadding, kGroups };

  // What packed convolutions have beyond ATen's.
  struct Options {
    bool may_pad_unevenly;
    bool allows_bfloat16;
  };

  Geometry(const Call& call, const Tensor& input, const Dims& weight_sizes, size_t first,
           Options options = {});

  // For a packed convolution, in float32 and channels-last. Where its engine can, it reads some of
  // a wider image's channels where they lie.
  Tensor ReadImages(Workspace& space, const Tensor& input) const;
  // Whether these images are row-major, and a product can read them so.
  bool CanReadPlanes(const Tensor& input) const;

  const Filter filter;
  Window window;
  Dims output_sizes;
  const Dims order;
};

// The images are dense or from ReadImages(), channels-last and of one working type, and fit the
// filter and the window. A transposed convolution goes from the window's outputs to its inputs.
// Both functions only take their scratch memory while the workspace is planning.
struct Convolver {
  const Filter& filter;
  const Window& window;
  const Tensor& input;
  const Tensor& output;

  int64_t pixel_stride() const;  // Of the input.

  // In float32, float64 or int64. The bias is null or of that type.
  void Run(Workspace& space, const Tensor& weight, const void* bias) const;
  // In float32. The images may also be such that Geometry::CanReadPlanes().
  void RunPacked(Workspace& space, const float* packed, const Epilogue& epilogue) const;
};

}  // namespace pterun
