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

// What an average divides by.
struct Divisor {
  bool counts_padding = false;
  int64_t fixed = 0;  // Or it counts the pixels.

  int64_t Count(const Reach& reach) const {
    return counts_padding ? reach.padded_count : reach.count;
  }
  int64_t For(const Box& box) const {
    return fixed ? fixed : Count(box[0]) * Count(box[1]) * Count(box[2]);
  }
};

// Which pixels of [N, C, ...] or [C, ...] each output pixel pools. The images are channels-last,
// unless PoolPlanes() may read them and they are quicker as the planes that they come in.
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
    return {input, axes, window, false, may_be_planes};
  }

  static Windows Adaptive(const Tensor& input, DimSpan sizes, bool may_be_planes = false) {
    const int axes = int(sizes.size());
    Window window = Over(input, axes);
    for (int i = 0; i < axes; ++i) window.Axis(i, axes).output = sizes[i];
    return {input, axes, window, true, may_be_planes};
  }

  // The most elements of a plane's line that one window may span.
  static constexpr int64_t kWidestOnPlanes = 1024;

  const Window window;
  const bool is_adaptive;
  const bool are_planes;
  const ImageLayout layout;
  Dims output_sizes;

  int64_t input_pixels() const { return window.input_pixels(); }
  int64_t output_pixels() const { return window.output_pixels(); }

  // Calls visit(offset of the image, offset of the pixel's channels in the output, box). It only
  // takes scratch memory while planning. Threads get whole images if they write to the input.
  template <typename Visit>
  void ForEachPixel(Workspace& space, bool by_image, const Visit& visit) const {
    ForEachLine(space, by_image, [&](int64_t image, int64_t offset, Box box, Columns columns) {
      for (const Reach& column : columns) {
        box[2] = column;
        visit(image, std::exchange(offset, offset + layout.channels), box);
      }
    });
  }

  // Calls pool(results, pixels, first box) for runs of boxes that are alike. A window with no pixel
  // gives `if_empty`.
  template <typename T, typename Pool>
  void PoolVectors(Workspace& space, const Tensor& to, const Tensor& from, T if_empty,
                   const Pool& pool) const {
    const int64_t channels = layout.channels;
    ForEachLine(space, false, [&](int64_t image, int64_t offset, Box box, Columns columns) {
      T* results = Data<T>(to) + offset;
      for (int64_t run; !columns.empty(); columns = columns.subspan(run)) {
        run = CountAlike(columns);
        box[2] = columns[0];
        if (CountTaps(box) == 0) {
          std::fill_n(results, run * channels, if_empty);
        } else {
          simd::PoolBox pixels = InImage(Data<T>(from) + image, box);
          pixels.run = run;
          pixels.step = run > 1 ? (columns[1].first - columns[0].first) * channels : 0;
          pool(results, pixels, box);
        }
        results += run * channels;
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
    return (z * window.y.input + y) * window.x.input + x;
  }

  Reach ReachOf(const WindowAxis& axis, int64_t position) const {
    if (is_adaptive) {
      const __int128 size = axis.input;
      const int64_t first = int64_t(position * size / axis.output);
      const int64_t end = int64_t(((position + 1) * size + axis.output - 1) / axis.output);
      return {first, end - first, 1, end - first};
    }
    const auto taps = axis.Inside(position);
    // Ceil mode can take a window past the padding, and that part never counts.
    return {axis.Start(position) + taps.first * axis.dilation, taps.count, axis.dilation,
            std::min(axis.taps, axis.input + axis.padding - axis.Start(position))};
  }

  // That of each output position. It only takes scratch memory while planning.
  const Reach* Reaches(Workspace& space, const WindowAxis& axis) const {
    Reach* const reaches = space.Take<Reach>(axis.output);
    for (int64_t i = 0; !space.is_planning() && i < axis.output; ++i) reaches[i] = ReachOf(axis, i);
    return reaches;
  }

 private:
  using Columns = std::span<const Reach>;

  Windows(const Tensor& input, int axes, const Window& over, bool is_adaptive, bool may_be_planes)
      : window(over),
        is_adaptive(is_adaptive),
        are_planes(may_be_planes && SuitsPlanes(input, input.sizes[input.rank - axes - 1])),
        layout(input, axes, !are_planes),
        output_sizes(Sizes(input)) {
    Window copy = over;
    for (int i = 0; i < axes; ++i) output_sizes[input.rank - axes + i] = copy.Axis(i, axes).output;
  }

  // As ForEachPixel(), for some pixels of a line. The box lacks their columns, which follow it.
  template <typename Visit>
  void ForEachLine(Workspace& space, bool by_image, const Visit& visit) const {
    if (CheckedProduct(output_sizes) == 0) return;
    const auto& [z, y, x] = window;
    const Reach *planes = Reaches(space, z), *rows = Reaches(space, y),
                *columns = Reaches(space, x);
    if (space.is_planning()) return;
    const int64_t lines = z.output * y.output, per_image = input_pixels() * layout.channels;
    const auto run = [&](int64_t line, int64_t begin, int64_t end) {
      visit(line / lines * per_image, (line * x.output + begin) * layout.channels,
            Box{planes[line % lines / y.output], rows[line % y.output]},
            Columns(columns + begin, columns + end));
    };
    const int64_t cost = std::max(layout.channels, per_image / output_pixels());
    if (!by_image) return ForEachRun(layout.count * lines, x.output, cost, run);
    ParallelRanges(layout.count, cost * output_pixels(), [&](int64_t begin, int64_t end) {
      for (int64_t line = begin * lines; line < end * lines; ++line) run(line, 0, x.output);
    });
  }

  // How many from the first on have its size and are evenly spaced.
  static int64_t CountAlike(Columns columns) {
    size_t count = 1;
    while (count < columns.size() && columns[count].count == columns[0].count &&
           columns[count].padded_count == columns[0].padded_count &&
           columns[count].first - columns[count - 1].first == columns[1].first - columns[0].first) {
      ++count;
    }
    return int64_t(count);
  }

  // Turning many channels costs less than starting many short lines, or than pooling along them
  // without vectors.
  bool SuitsPlanes(const Tensor& input, int64_t channels) const {
    const WindowAxis& x = window.x;
    if (WorkingType(input.dtype) != PTERUN_FLOAT32 || !IsDense(input) || Numel(input) == 0 ||
        x.output < 1 ||
        (is_adaptive ? x.input / x.output + 2 : std::max(x.taps * x.dilation, x.stride)) >
            kWidestOnPlanes) {
      return false;
    }
    const bool has_vectors = !is_adaptive && x.stride <= simd::kLongestWindowStep;
    return x.input >= std::clamp<int64_t>(3 * channels / 2, 4, 32) &&
           (has_vectors || channels <= 4);
  }

  static Window Over(const Tensor& input, int axes) {
    ImageLayout(input, axes, true);  // Checks the rank.
    Window window;
    for (int i = 0; i < axes; ++i) window.Axis(i, axes).input = input.sizes[input.rank - axes + i];
    return window;
  }
};

}  // namespace pterun::pooling
