#include "kernels/engines/line_convolution.h"

#include <cstring>

#include "kernels/simd/loops.h"
#include "runtime/support/parallel.h"

namespace pterun::gemm_internal {
namespace {

using simd::kMaxLinePixels;

// The input under a patch is copied, with its padding, to stay in the L1 cache.
constexpr int64_t kCopiedWords = 4096;
// A multiple of the pixels of most tiles.
constexpr int64_t kMostPatchPixels = 12 * kMaxLinePixels;
// So many lines share the copying of their input, and the fetching of their weights.
constexpr int64_t kMostPatchLines = 7;

// The last tile reads as much as a whole one.
int64_t LineWords(const PackedLayout& layout, const WindowAxis& x, int64_t pixels) {
  return ((pixels + kMaxLinePixels / 2 - 2) * x.stride + x.taps) * layout.steps;
}

// Whether neighbouring lines of the output find their input in one run of lines.
bool LinesShareInput(const Window& window) {
  return window.z.taps == 1 && window.y.dilation == 1 && window.y.stride <= window.y.taps;
}

// Of one plane of the input.
int64_t InputLines(const WindowAxis& y, int64_t lines) { return (lines - 1) * y.stride + y.taps; }

// The most that fit with so many lines. It is 0 if not even one tile does.
int64_t PatchPixels(const PackedLayout& layout, const Window& window, int64_t lines) {
  const int64_t room = kCopiedWords / window.z.taps / InputLines(window.y, lines);
  int64_t pixels = kMostPatchPixels;
  while (pixels > 0 && LineWords(layout, window.x, pixels) > room) pixels -= kMaxLinePixels;
  return pixels;
}

// Some pixels of some lines of one plane of the output, for one group.
class Patch {
 public:
  struct Place {
    int64_t group;
    int64_t plane;  // Counted through all the images.
    int64_t y, lines;
    int64_t x, pixels;
  };

  Patch(const Gemm& gemm, const Place& place) : gemm_(gemm), place_(place) {}

  void Run() const {
    alignas(64) Word copy[kCopiedWords];
    CopyInput(copy);
    const PackedLayout& layout = gemm_.layout;
    const int64_t lanes = simd::Active().lanes;
    for (int64_t index = 0; index < layout.panels(); ++index) {
      const PackedLayout::Panel panel = layout.PanelAt(place_.group, index);
      for (int64_t column = 0; column < panel.columns; column += lanes) {
        Convolve(copy, panel, column);
      }
    }
    const Epilogue& epilogue = gemm_.epilogue;
    for (int64_t line = 0; !epilogue.activation.empty() && line < place_.lines; ++line) {
      if (gemm_.c_stride == layout.columns) {
        epilogue.Activate(gemm_.c + OffsetOf(line), place_.pixels * layout.columns);
      } else {
        epilogue.Activate(gemm_.c + OffsetOf(line), layout.columns, place_.pixels, gemm_.c_stride);
      }
    }
  }

 private:
  // In the output.
  int64_t OffsetOf(int64_t line) const {
    const auto& [z, y, x] = *gemm_.window;
    const int64_t pixel = (place_.plane * y.output + place_.y + line) * x.output + place_.x;
    return pixel * gemm_.c_stride + place_.group * gemm_.c_batch_stride;
  }

  // One vector of outputs, from this column of the panel on.
  void Convolve(const Word* copy, const PackedLayout::Panel& panel, int64_t skipped) const {
    const PackedLayout& layout = gemm_.layout;
    const Epilogue& epilogue = gemm_.epilogue;
    const auto& [z, y, x] = *gemm_.window;
    const simd::Kernels& kernels = simd::Active();
    const int64_t column = panel.first_column + skipped;
    const int64_t channel = place_.group * layout.columns + column;
    simd::ConvolvedLine line{.tile = {},
                             .input = copy,
                             .input_stride = stride_,
                             .pixel_stride = gemm_.a_plane_stride ? 1 : layout.steps,
                             .step_stride = gemm_.a_plane_stride ? stride_ / layout.steps : 1,
                             .pixels = place_.pixels};
    simd::GemmTile& tile = line.tile;
    tile.taps = z.taps * y.taps;
    tile.depth = layout.steps;
    tile.b = reinterpret_cast<const Word*>(gemm_.b) + panel.offset + skipped;
    tile.panel_width = panel.width;
    tile.c_stride = tile.rounded_stride = gemm_.c_stride;
    tile.columns = std::min<int64_t>(kernels.lanes, panel.columns - skipped);
    tile.is_first = tile.is_last = true;
    tile.factors = epilogue.factors ? epilogue.factors + channel : nullptr;
    tile.bias = epilogue.bias ? epilogue.bias + channel : nullptr;
    tile.min = epilogue.min;
    tile.max = epilogue.max;
    if (gemm_.quantized) {
      const int64_t first = place_.group * layout.padded_columns() + column;
      tile.scales = gemm_.quantized->scales.From(first, first);
    }
    const auto convolve = kernels.For(layout.operands).lines.convolve[x.taps / 2 - 1][x.stride - 1];
    for (int64_t i = 0; i < place_.lines; ++i) {
      const int64_t at = OffsetOf(i) + column;
      line.input = copy + i * y.stride * stride_;
      if (gemm_.quantized) {
        tile.rounded = gemm_.quantized->rounded + at;
      } else {
        tile.c = gemm_.c + at;
        tile.residual = epilogue.residual ? epilogue.residual + at : nullptr;
      }
      // The first lines each fetch a share of the next group's weights.
      const bool fetches = place_.group + 1 < layout.batches && i < x.taps;
      tile.prefetch_step = fetches ? panel.width * sizeof(Word) : 0;
      tile.prefetch = reinterpret_cast<const char*>(tile.b) +
                      (layout.rows() + i * tile.taps * tile.depth) * tile.prefetch_step;
      convolve(line);
    }
  }

  void CopyInput(Word* to) const {
    const auto& [z, y, x] = *gemm_.window;
    const int64_t steps = gemm_.layout.steps, left = x.Start(place_.x);
    const int64_t wanted = (place_.pixels - 1) * x.stride + x.taps;
    const int64_t begin = std::clamp<int64_t>(-left, 0, wanted);
    const int64_t count = std::clamp(x.input - left, begin, wanted) - begin;
    const int64_t lines = InputLines(y, place_.lines), image = place_.plane / z.output;
    const int padding = gemm_.quantized ? int(gemm_.quantized->scales.zero_point) : 0;
    std::memset(to, padding, z.taps * lines * stride_ * sizeof(Word));
    const float* const input = static_cast<const float*>(gemm_.a) +
                               place_.group * gemm_.a_batch_stride +
                               image * gemm_.window->input_pixels() * gemm_.a_stride;
    for (int64_t dz = 0; dz < z.taps && count > 0; ++dz) {
      const int64_t at_z = z.Start(place_.plane % z.output) + dz * z.dilation;
      for (int64_t dy = 0; dy < lines; ++dy, to += stride_) {
        const int64_t at_y = y.Start(place_.y) + dy * y.dilation;
        if (at_z < 0 || at_z >= z.input || at_y < 0 || at_y >= y.input) continue;
        const int64_t pixel = (at_z * y.input + at_y) * x.input + left + begin;
        if (gemm_.a_plane_stride) {
          simd::ActiveLoops().copy_rows(reinterpret_cast<float*>(to) + begin, stride_ / steps,
                                        {input + pixel, steps, count, gemm_.a_plane_stride});
          continue;
        }
        const float* const from = input + pixel * gemm_.a_stride;
        const simd::Lines rows = gemm_.a_stride == steps
                                     ? simd::Lines{from, 1, count * steps, 0}
                                     : simd::Lines{from, count, steps, gemm_.a_stride};
        simd::ActiveLoops().copy_rows(reinterpret_cast<float*>(to) + begin * steps, steps, rows);
      }
    }
  }

  const Gemm& gemm_;
  const Place place_;
  const int64_t stride_ = LineWords(gemm_.layout, gemm_.window->x, place_.pixels);
};

}  // namespace

bool SuitsLines(const PackedLayout& layout, const Window& window) {
  constexpr int64_t kShallow = 4, kFewestPixels = 5;
  const simd::Kernels& kernels = simd::Active();
  const WindowAxis& x = window.x;
  return kernels.For(layout.operands).lines.convolve[0][0] &&
         (x.taps == 3 || x.taps == 5 || x.taps == 7) && x.stride <= 2 && x.dilation == 1 &&
         x.output >= kFewestPixels &&
         (layout.depth <= kShallow || layout.columns <= kernels.lanes) &&
         PatchPixels(layout, window, 1) > 0;
}

bool SuitsLines(const Gemm& gemm) {
  const int64_t lanes = simd::Active().lanes;
  const bool is_rounded_whole =
      gemm.quantized && gemm.quantized->rounded && gemm.epilogue.bias &&
      (gemm.layout.columns % lanes == 0 || (lanes == 16 && gemm.layout.steps < lanes));
  return gemm.window && (!gemm.quantized || is_rounded_whole) &&
         SuitsLines(gemm.layout, *gemm.window);
}

void ConvolveByLines(const Gemm& gemm) {
  const auto& [z, y, x] = *gemm.window;
  const auto pixels_with = [&](int64_t lines) {
    return PatchPixels(gemm.layout, *gemm.window, lines);
  };
  int64_t lines = LinesShareInput(*gemm.window) ? std::min(kMostPatchLines, y.output) : 1;
  // Memory is quickest along a line, unless the groups take turns with each pixel anyway.
  const int64_t groups = gemm.layout.batches;
  const int64_t wanted = std::min(groups > 1 ? kMaxLinePixels : pixels_with(1), x.output);
  while (lines > 1 && pixels_with(lines) < wanted) --lines;
  const int64_t pixels = std::min(pixels_with(lines), x.output);
  const int64_t across = CeilDiv(x.output, pixels), down = CeilDiv(y.output, lines);
  const int64_t planes = gemm.rows / (y.output * x.output);
  const int64_t products = lines * pixels * (gemm.layout.words() / groups);
  ParallelRanges(planes * down * across * groups, products / 16, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t band = task / groups / across, left = task / groups % across * pixels;
      const int64_t top = band % down * y.output / down;
      Patch(gemm, {.group = task % groups,
                   .plane = band / down,
                   .y = top,
                   .lines = (band % down + 1) * y.output / down - top,
                   .x = left,
                   .pixels = std::min(pixels, x.output - left)})
          .Run();
    }
  });
}

}  // namespace pterun::gemm_internal
