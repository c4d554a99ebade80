// Which pixels a pooling reads, and the loops over them.
#pragma once

#include "kernels/engines/images.h"
#include "kernels/simd/loops.h"
#include "runtime/toolkit/window.h"

namespace pterun::pooling {

// The input positions along one axis that an output position pools.
struct Reach {
  int64_t first;
  int64_t count;
  int64_t step;
  int64_t padded_count;
};
using Box = std::array<Reach, 3>;

inline int64_t CountTaps(const Box& box) { return box[0].count * box[1].count * box[2].count; }

// Which pixels of [N, C, ...] or [C, ...] each output pixel pools. The images are channels-last,
// unless only PoolVectors() will read them and they are quicker as the planes that they come in.
class Windows {
 public:
  // The arguments from `first` are: size, stride (empty for the size), padding.
  static Windows Sliding(const Call& call, const Tensor& input, int axes, size_t first,
                         std::optional<Argument> dilation, bool ceil_mode,
                         bool may_be_planes = false) {
    Window window = Over(input, axes);
    for (int i = 0; i < axes; ++i) {
      WindowAxis& axis = window.Axis(i, axes);
      axis.taps = PerAxis(call[first], i, axes);
      axis.stride = call[first + 1].count() > 0 ? PerAxis(call[first + 1], i, axes) : axis.taps;
      axis.padding = PerAxis(call[first + 2], i, axes);
      axis.dilation = dilation ? PerAxis(*dilation, i, axes) : 1;
      axis.Resolve(ceil_mode);
    }
    // Along a plane's line, every position is pooled, and a pixel at its edge takes a whole vector.
    // Turning many channels costs less than starting many short lines.
    const int64_t channels = input.sizes[input.rank - axes - 1];
    const int64_t least_width = channels <= 2 ? 4 : channels <= 16 ? 48 : 256;
    const bool suits_planes = input.dtype == PTERUN_FLOAT32 && IsDense(input) &&
                              window.x.input >= least_width && window.x.stride <= kLongestStep &&
                              (window.x.padding <= 1 || channels <= 2);
    return {input, axes, window, false, may_be_planes && suits_planes};
  }

  static Windows Adaptive(const Tensor& input, DimSpan sizes) {
    const int axes = int(sizes.size());
    Window window = Over(input, axes);
    for (int i = 0; i < axes; ++i) window.Axis(i, axes).output = sizes[i];
    return {input, axes, window, true, false};
  }

  const ImageLayout layout;
  Dims output_sizes;

  int64_t input_pixels() const { return window_.input_pixels(); }
  int64_t output_pixels() const { return window_.output_pixels(); }

  // Calls visit(offset of the image, offset of the pixel's channels in the output, box). It only
  // takes scratch memory while planning. Threads get whole images if they write to the input.
  template <typename Visit>
  void ForEachPixel(Workspace& space, bool by_image, const Visit& visit) const {
    ForEachRunOfPixels(space, by_image,
                       [&](int64_t image, int64_t offset, Box box, std::span<const Reach> run) {
                         for (const Reach& columns : run) {
                           box[2] = columns;
                           visit(image, offset, box);
                           offset += layout.channels;
                         }
                       });
  }

  // Calls pool(results, pixels, box), where the box is that of the first of them. A window with no
  // pixel gives `if_empty`.
  template <typename T, typename Pool>
  void PoolVectors(Workspace& space, const Tensor& to, const Tensor& from, T if_empty,
                   const Pool& pool) const {
    ForEachRunOfPixels(space, false,
                       [&](int64_t image, int64_t offset, Box box, std::span<const Reach> run) {
                         constexpr size_t kAtOnce = 256;
                         const int64_t taps = window_.x.taps, stride = window_.x.stride;
                         T* results = Data<T>(to) + offset;
                         for (size_t count; !run.empty();
                              run = run.subspan(count), results += count * layout.channels) {
                           box[2] = run[0];
                           count = 1;
                           if (CountTaps(box) == 0) {
                             std::fill_n(results, layout.channels, if_empty);
                             continue;
                           }
                           simd::PoolBox pixels = InImage(Data<T>(from) + image, box);
                           if (!are_planes_ || run[0].count < taps) {
                             pool(results, pixels, box);
                             continue;
                           }
                           // Neighbouring positions on the line stand in for channels.
                           count = std::min(run.size(), kAtOnce);
                           while (run[count - 1].count < taps) --count;
                           T all[kAtOnce * kLongestStep];
                           pixels.channels = (count - 1) * stride + 1;
                           pool(stride == 1 ? results : all, pixels, box);
                           for (size_t i = 0; stride > 1 && i < count; ++i)
                             results[i] = all[i * stride];
                         }
                       });
  }

  // Calls visit(position in the image) for each pixel that is pooled.
  template <typename Visit>
  void ForEachTap(const Box& box, const Visit& visit) const {
    const auto& [z, y, x] = box;
    for (int64_t line = 0; x.count > 0 && line < z.count * y.count; ++line) {
      const int64_t first =
          Position(z.first + line / y.count * z.step, y.first + line % y.count * y.step, x.first);
      for (int64_t i = 0; i < x.count; ++i) visit(first + i * x.step);
    }
  }

  template <typename T>
  simd::PoolBox<T> InImage(const T* image, const Box& box) const {
    const auto& [z, y, x] = box;
    const int64_t channels = layout.channels;
    return {
        image + Position(z.first, y.first, x.first) * channels,
        {z.count, y.count, x.count},
        {Position(z.step, 0, 0) * channels, Position(0, y.step, 0) * channels, x.step * channels},
        channels};
  }

  int64_t Position(int64_t z, int64_t y, int64_t x) const {
    return (z * window_.y.input + y) * window_.x.input + x;
  }

 private:
  static constexpr int64_t kLongestStep = 4;  // Between windows on a plane.

  Windows(const Tensor& input, int axes, const Window& window, bool is_adaptive, bool are_planes)
      : layout(input, axes, !are_planes),
        output_sizes(Sizes(input)),
        window_(window),
        is_adaptive_(is_adaptive),
        are_planes_(are_planes) {
    for (int i = 0; i < axes; ++i)
      output_sizes[input.rank - axes + i] = window_.Axis(i, axes).output;
  }

  static Window Over(const Tensor& input, int axes) {
    ImageLayout(input, axes, true);  // Checks the rank.
    Window window;
    for (int i = 0; i < axes; ++i) window.Axis(i, axes).input = input.sizes[input.rank - axes + i];
    return window;
  }

  // As ForEachPixel(), for neighbours on a line. The box lacks their columns, which come after it.
  template <typename Visit>
  void ForEachRunOfPixels(Workspace& space, bool by_image, const Visit& visit) const {
    if (CheckedProduct(output_sizes) == 0) return;
    const auto& [z, y, x] = window_;
    const Reach *planes = Reaches(space, z), *rows = Reaches(space, y),
                *columns = Reaches(space, x);
    if (space.is_planning()) return;
    const int64_t lines = z.output * y.output, per_image = input_pixels() * layout.channels;
    const auto run = [&](int64_t line, int64_t begin, int64_t end) {
      visit(line / lines * per_image, (line * x.output + begin) * layout.channels,
            Box{planes[line % lines / y.output], rows[line % y.output]},
            std::span(columns + begin, columns + end));
    };
    const int64_t cost = std::max(layout.channels, per_image / output_pixels());
    if (!by_image) return ForEachRun(layout.count * lines, x.output, cost, run);
    ParallelRanges(layout.count, cost * output_pixels(), [&](int64_t begin, int64_t end) {
      for (int64_t line = begin * lines; line < end * lines; ++line) run(line, 0, x.output);
    });
  }

  const Reach* Reaches(Workspace& space, const WindowAxis& axis) const {
    Reach* const reaches = space.Take<Reach>(axis.output);
    for (int64_t i = 0; !space.is_planning() && i < axis.output; ++i) {
      if (is_adaptive_) {
        const __int128 size = axis.input;
        const int64_t first = int64_t(i * size / axis.output);
        const int64_t end = int64_t(((i + 1) * size + axis.output - 1) / axis.output);
        reaches[i] = {first, end - first, 1, end - first};
        continue;
      }
      const auto taps = axis.Inside(i);
      // Ceil mode can take a window past the padding, and that part never counts.
      reaches[i] = {axis.Start(i) + taps.first * axis.dilation, taps.count, axis.dilation,
                    std::min(axis.taps, axis.input + axis.padding - axis.Start(i))};
    }
    return reaches;
  }

  Window window_;
  const bool is_adaptive_;
  const bool are_planes_;
};

}  // namespace pterun::pooling
