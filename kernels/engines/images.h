// Tensors as batches of images, for the operators that treat every channel alike.
#pragma once

#include <array>

#include "kernels/core/workspace.h"
#include "runtime/support/parallel.h"

namespace pterun {

// A dense tensor as [count, spatial axes..., channels] in memory. A row-major one counts each of
// its channels as an image.
struct ImageLayout {
  // For [N, C, ...] or [C, ...] with this many spatial axes. Without `is_channels_last` it keeps
  // whichever of the two layouts is nearer to the tensor's.
  ImageLayout(const Tensor& tensor, int axes, std::optional<bool> is_channels_last = std::nullopt);

  Dims order;
  int64_t count;
  int64_t channels;
};

// The tensor's shape, with its last axes replaced.
Dims WithLastSizes(const Tensor& tensor, DimSpan last);

// Calls run(line, begin, end) on the pool, for runs of pixels that cover `lines` lines of `width`.
template <typename Run>
void ForEachRun(int64_t lines, int64_t width, int64_t cost, const Run& run) {
  ParallelRanges(lines * width, cost, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin / width; line * width < end; ++line) {
      run(line, std::max<int64_t>(begin - line * width, 0), std::min(end - line * width, width));
    }
  });
}

// Gives each pixel of the call's output, whose spatial axes have these sizes, a copy of one pixel
// of `input`, of any dtype. source(axis, position) says which, and must lie inside the input.
class PixelCopier {
 public:
  template <typename Source>
  static void Run(Workspace& space, const Tensor& input, const Dims& sizes, const Source& source) {
    const PixelCopier copier(space, input, sizes);
    if (space.is_planning() || Numel(copier.to_) == 0) return;
    for (int axis = 0; axis < sizes.size(); ++axis) {
      for (int64_t i = 0; i < sizes[axis]; ++i) copier.sources_[axis][i] = source(axis, i);
    }
    copier.Copy();
  }

 private:
  PixelCopier(Workspace& space, const Tensor& input, const Dims& sizes);
  void Copy() const;
  // The first pixel of the input's line that this line of the output is copied from.
  int64_t SourceOfLine(int64_t line) const;
  // For short lines of one channel of float32.
  void ShuffleLines(int64_t begin, int64_t end) const;

  const int axes_;
  const ImageLayout layout_;
  const Tensor from_;
  const Tensor to_;
  std::array<int64_t*, 3> sources_{};
};

}  // namespace pterun
