#include "kernels/engines/line_convolution.h"

#include <cstring>

#include "kernels/simd/loops.h"
#include "runtime/support/parallel.h"

namespace pterun::gemm_internal {
namespace {

using simd::kMaxLinePixels;

// The input under a segment is copied, with its padding, to stay in the L1 cache.
constexpr int64_t kCopiedFloats = 4096;
// A multiple of the pixels of most tiles.
constexpr int64_t kMostSegmentPixels = 12 * kMaxLinePixels;
// So many segments of one group share the fetching of its weights.
constexpr int64_t kSegmentsOfAGroup = 7;

int64_t WindowLines(const Window& window) { return window.z.taps * window.y.taps; }

// The last tile reads as much as a whole one.
int64_t InputPixels(const WindowAxis& x, int64_t pixels) {
  return (pixels + kMaxLinePixels / 2 - 2) * x.stride + x.taps;
}

int64_t SegmentPixels(const Gemm& gemm) {
  const int64_t room = kCopiedFloats / WindowLines(*gemm.window) / gemm.layout.depth;
  int64_t pixels = kMostSegmentPixels;
  while (pixels > 0 && InputPixels(gemm.window->x, pixels) > room) pixels -= kMaxLinePixels;
  return pixels;
}

// Some neighbouring pixels of one line of the output.
class Segment {
 public:
  Segment(const Gemm& gemm, int64_t group, int64_t line, int64_t first, int64_t pixels)
      : gemm_(gemm), group_(group), line_(line), first_(first), pixels_(pixels) {}

  // Fetches the share number `turn` of the next group's weights.
  void Run(int64_t turn) const {
    const PackedLayout& layout = gemm_.layout;
    const Epilogue& epilogue = gemm_.epilogue;
    const WindowAxis& x = gemm_.window->x;
    const simd::Kernels& kernels = simd::Active();
    alignas(64) float copy[kCopiedFloats];
    CopyInput(copy);

    simd::ConvolvedLine line{.tile = {}, .input = copy, .input_stride = stride_, .pixels = pixels_};
    simd::GemmTile& tile = line.tile;
    tile.taps = WindowLines(*gemm_.window);
    tile.depth = layout.depth;
    tile.c_stride = gemm_.c_stride;
    tile.is_first = tile.is_last = true;
    tile.min = epilogue.min;
    tile.max = epilogue.max;
    const int64_t corner =
        (line_ * x.output + first_) * gemm_.c_stride + group_ * gemm_.c_batch_stride;
    for (int64_t index = 0; index < layout.panels(); ++index) {
      const PackedLayout::Panel panel = layout.PanelAt(group_, index);
      const Word* const weights = reinterpret_cast<const Word*>(gemm_.b) + panel.offset;
      tile.panel_width = panel.width;
      tile.prefetch = reinterpret_cast<const char*>(weights);
      if (group_ + 1 < layout.batches && turn < x.taps) {
        tile.prefetch_step = panel.width * sizeof(Word);
        tile.prefetch += (layout.rows() + turn * tile.taps * tile.depth) * tile.prefetch_step;
      }
      for (int64_t i = 0; i < panel.columns; i += kernels.lanes) {
        const int64_t column = panel.first_column + i, channel = group_ * layout.columns + column;
        tile.b = weights + i;
        tile.columns = std::min<int64_t>(kernels.lanes, panel.columns - i);
        tile.c = gemm_.c + corner + column;
        tile.residual = epilogue.residual ? epilogue.residual + corner + column : nullptr;
        tile.factors = epilogue.factors ? epilogue.factors + channel : nullptr;
        tile.bias = epilogue.bias ? epilogue.bias + channel : nullptr;
        kernels.lines.convolve[x.taps / 2 - 1][x.stride - 1](line);
      }
    }
    if (gemm_.c_stride == layout.columns) {
      epilogue.Activate(gemm_.c + corner, pixels_ * layout.columns);
    } else {
      epilogue.Activate(gemm_.c + corner, layout.columns, pixels_, gemm_.c_stride);
    }
  }

 private:
  void CopyInput(float* to) const {
    const auto& [z, y, x] = *gemm_.window;
    const int64_t depth = gemm_.layout.depth, left = x.Start(first_);
    const int64_t wanted = (pixels_ - 1) * x.stride + x.taps;
    const int64_t begin = std::clamp<int64_t>(-left, 0, wanted);
    const int64_t end = std::clamp(x.input - left, begin, wanted);
    const int64_t plane = line_ / y.output, image = plane / z.output;
    const float* const input = static_cast<const float*>(gemm_.a) + group_ * gemm_.a_batch_stride;
    for (int64_t dz = 0; dz < z.taps; ++dz) {
      const int64_t at_z = z.Start(plane % z.output) + dz * z.dilation;
      for (int64_t dy = 0; dy < y.taps; ++dy, to += stride_) {
        const int64_t at_y = y.Start(line_ % y.output) + dy * y.dilation;
        if (at_z < 0 || at_z >= z.input || at_y < 0 || at_y >= y.input || begin == end) {
          std::fill_n(to, stride_, 0.0f);
          continue;
        }
        const int64_t pixel = ((image * z.input + at_z) * y.input + at_y) * x.input + left + begin;
        const float* const from = input + pixel * gemm_.a_stride;
        std::fill_n(to, begin * depth, 0.0f);
        if (gemm_.a_stride == depth) {
          std::memcpy(to + begin * depth, from, (end - begin) * depth * sizeof(float));
        } else {
          simd::ActiveLoops().copy_rows(to + begin * depth, depth,
                                        {from, end - begin, depth, gemm_.a_stride});
        }
        std::fill(to + end * depth, to + stride_, 0.0f);
      }
    }
  }

  const Gemm& gemm_;
  const int64_t group_;
  const int64_t line_;  // Counted through all the images.
  const int64_t first_;
  const int64_t pixels_;
  const int64_t stride_ = InputPixels(gemm_.window->x, pixels_) * gemm_.layout.depth;
};

}  // namespace

bool SuitsLines(const Gemm& gemm) {
  constexpr int64_t kShallow = 4, kFewestPixels = 5;
  const PackedLayout& layout = gemm.layout;
  if (!gemm.window || layout.operands != Operands::kFloat32) return false;
  const WindowAxis& x = gemm.window->x;
  return (x.taps == 3 || x.taps == 5 || x.taps == 7) && x.stride <= 2 && x.dilation == 1 &&
         x.output >= kFewestPixels &&
         (layout.depth <= kShallow || layout.columns <= simd::Active().lanes) &&
         SegmentPixels(gemm) > 0;
}

void ConvolveByLines(const Gemm& gemm) {
  const int64_t width = gemm.window->x.output, groups = gemm.layout.batches;
  const int64_t length = std::min(SegmentPixels(gemm), width), across = CeilDiv(width, length);
  const int64_t segments = gemm.rows / width * across;
  const int64_t together = groups > 1 ? kSegmentsOfAGroup : 1;
  const int64_t products = together * length * gemm.layout.words() / groups;
  ParallelRanges(CeilDiv(segments, together) * groups, products / 16,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     const int64_t first = task / groups * together;
                     for (int64_t i = first; i < std::min(first + together, segments); ++i) {
                       const int64_t x = i % across * length;
                       Segment(gemm, task % groups, i / across, x, std::min(length, width - x))
                           .Run(i - first);
                     }
                   }
                 });
}

}  // namespace pterun::gemm_internal
