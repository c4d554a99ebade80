// Two-dimensional pooling, on channels-last images.

#include <limits>

#include "kernels/core/operator.h"
#include "kernels/engines/images.h"
#include "runtime/toolkit/shapes.h"
#include "runtime/toolkit/window.h"

namespace pterun {
namespace {

// The arguments from `first` are: size, stride (empty for the size), padding.
Window ReadWindow(const Call& call, const Tensor& input, size_t first,
                  std::optional<Argument> dilation, bool ceil_mode) {
  if (input.rank != 3) RequireRank(input, 4, "the input");
  Window window;
  for (int i = 0; i < 2; ++i) {
    WindowAxis& axis = window.Axis(i, 2);
    axis.input = input.sizes[input.rank - 2 + i];
    axis.taps = PerAxis(call[first], i, 2);
    axis.stride = call[first + 1].count() > 0 ? PerAxis(call[first + 1], i, 2) : axis.taps;
    axis.padding = PerAxis(call[first + 2], i, 2);
    axis.dilation = dilation ? PerAxis(*dilation, i, 2) : 1;
    axis.Resolve(ceil_mode);
  }
  return window;
}

// The input positions along one axis that an output position pools.
struct Reach {
  int64_t first;
  int64_t count;
  int64_t step;
};

Reach ReachOf(const WindowAxis& axis, int64_t position) {
  const auto taps = axis.Inside(position);
  return {axis.Start(position) + taps.first * axis.dilation, taps.count, axis.dilation};
}

// From [N, C, H, W] or [C, H, W] to the call's first output.
struct Pooling {
  Pooling(Workspace& space, const Tensor& input, DType working, int64_t height, int64_t width)
      : layout(input, 2, true),
        from(space.Read(input, working, layout.order)),
        to(space.Write(input.dtype, working, WithLastSizes(input, Dims{height, width}),
                       layout.order)) {}

  // Calls visit(image, offset of the pixel's channels in the output, y, x).
  template <typename T, typename Visit>
  void ForEachPixel(const Visit& visit) const {
    if (Numel(to) == 0) return;
    const int64_t height = to.sizes[to.rank - 2], width = to.sizes[to.rank - 1];
    const int64_t per_image = Numel(from) / layout.count;
    const int64_t cost = std::max(layout.channels, per_image / (height * width));
    ForEachRun(layout.count * height, width, cost, [&](int64_t line, int64_t begin, int64_t end) {
      const T* image = Data<T>(from) + line / height * per_image;
      const int64_t y = line % height;
      for (int64_t x = begin; x < end; ++x)
        visit(image, (line * width + x) * layout.channels, y, x);
    });
  }

  // Calls visit(position in the image) for each pixel that is pooled.
  template <typename Visit>
  void ForEachTap(const Reach& rows, const Reach& columns, const Visit& visit) const {
    const int64_t width = from.sizes[from.rank - 1];
    for (int64_t row = 0; columns.count > 0 && row < rows.count; ++row) {
      const int64_t first = (rows.first + row * rows.step) * width + columns.first;
      for (int64_t column = 0; column < columns.count; ++column)
        visit(first + column * columns.step);
    }
  }

  template <typename T>
  void Average(const T* image, int64_t offset, const Reach& rows, const Reach& columns,
               int64_t divisor) const {
    const int64_t channels = layout.channels;
    T* __restrict sums = Data<T>(to) + offset;
    std::fill_n(sums, channels, T{});
    if (rows.count == 0 || columns.count == 0) return;
    ForEachTap(rows, columns, [&](int64_t position) {
      for (int64_t c = 0; c < channels; ++c) sums[c] += image[position * channels + c];
    });
    // Dividing the lowest integer by -1 would trap.
    for (int64_t c = 0; c < channels; ++c)
      sums[c] = divisor == -1 ? -sums[c] : sums[c] / T(divisor);
  }

  const ImageLayout layout;
  const Tensor from;
  const Tensor to;
};

// (input, window..., dilation, ceil mode) -> (maxima, their positions)
void MaxPool(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const Window window = ReadWindow(call, input, 1, call[4], call[5].boolean());
  const DType working = input.dtype == PTERUN_INT8 ? input.dtype : RealWorkingType(input);
  const Pooling pooling(space, input, working, window.y.output, window.x.output);
  const Tensor indices =
      space.Write(PTERUN_INT64, PTERUN_INT64, Sizes(pooling.to), pooling.layout.order, 1);
  if (space.is_planning()) return;
  int64_t* const positions = call.IsUsed(1) ? Data<int64_t>(indices) : nullptr;
  const auto pool = [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    pooling.ForEachPixel<T>([&](const T* image, int64_t offset, int64_t y, int64_t x) {
      const int64_t channels = pooling.layout.channels;
      T* __restrict best = Data<T>(pooling.to) + offset;
      std::fill_n(best, channels, Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
      if (positions) std::fill_n(positions + offset, channels, -1);
      pooling.ForEachTap(ReachOf(window.y, y), ReachOf(window.x, x), [&](int64_t position) {
        const T* tap = image + position * channels;
        for (int64_t c = 0; positions && c < channels; ++c) {
          int64_t& where = positions[offset + c];
          if (where < 0 || tap[c] > best[c] || tap[c] != tap[c]) where = position;
        }
        for (int64_t c = 0; c < channels; ++c) {
          const T value = tap[c], so_far = best[c];
          best[c] = (value > so_far) | (value != value) ? value : so_far;
        }
      });
    });
  };
  if (working == PTERUN_INT8) return pool(int8_t{});
  WithRealType(working, pool);
}

// (output's gradient, input, window..., dilation, ceil mode, positions) -> input's gradient
void MaxPoolBackward(Workspace& space) {
  const Call& call = space.call;
  const Tensor &gradient = call[0].tensor(), &input = call[1].tensor(), &indices = call[7].tensor();
  RequireSameDType(gradient, input);
  const DType working = FloatWorkingType(input);
  const Window window = ReadWindow(call, input, 2, call[5], call[6].boolean());
  const Dims pooled = WithLastSizes(input, Dims{window.y.output, window.x.output});
  RequireShape(gradient, pooled, "the gradient");
  RequireShape(indices, pooled, "the tensor of indices");
  const Tensor from = space.Read(gradient, working);
  const int64_t* positions = Data<int64_t>(space.Read(indices, PTERUN_INT64));
  const Tensor to = space.Write(input.dtype, working, Sizes(input));
  if (space.is_planning()) return;
  FillWithZeros(to);
  if (Numel(from) == 0) return;
  const int64_t outputs = window.output_pixels(), inputs = window.input_pixels();
  WithFloatType(working, [&]<typename T>(T) {
    ParallelRanges(Numel(from) / outputs, outputs, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane) {
        for (int64_t i = plane * outputs; i < (plane + 1) * outputs; ++i) {
          if (positions[i] == -1) continue;  // The window lay wholly in the padding.
          if (positions[i] < 0 || positions[i] >= inputs) {
            Fail("index ", positions[i], " is out of range for an image of ", inputs, " pixels");
          }
          Data<T>(to)[plane * inputs + positions[i]] += Data<T>(from)[i];
        }
      }
    });
  });
}

// (input, window..., ceil mode, whether padding counts, divisor?)
void AveragePool(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const Window window = ReadWindow(call, input, 1, std::nullopt, call[4].boolean());
  const bool counts_padding = call[5].boolean();
  const int64_t fixed_divisor = call[6].is_none() ? 0 : call[6].integer();
  if (!call[6].is_none() && fixed_divisor == 0) Fail("the divisor is 0");
  const Pooling pooling(space, input, RealWorkingType(input), window.y.output, window.x.output);
  if (space.is_planning()) return;
  // Ceil mode can take a window past the padding, and that part never counts.
  const auto padded = [](const WindowAxis& axis, int64_t position) {
    return std::min(axis.taps, axis.input + axis.padding - axis.Start(position));
  };
  WithRealType(pooling.to.dtype, [&]<typename T>(T) {
    pooling.ForEachPixel<T>([&](const T* image, int64_t offset, int64_t y, int64_t x) {
      const Reach rows = ReachOf(window.y, y), columns = ReachOf(window.x, x);
      const int64_t divisor = fixed_divisor    ? fixed_divisor
                              : counts_padding ? padded(window.y, y) * padded(window.x, x)
                                               : rows.count * columns.count;
      pooling.Average(image, offset, rows, columns, divisor);
    });
  });
}

// (input, output sizes)
void AdaptiveAveragePool(Workspace& space) {
  const Tensor& input = space.call[0].tensor();
  const Dims sizes{PerAxis(space.call[1], 0, 2), PerAxis(space.call[1], 1, 2)};
  const Pooling pooling(space, input, FloatWorkingType(input), sizes[0], sizes[1]);
  if (space.is_planning()) return;
  const auto reach = [&](int axis, int64_t position) {
    const __int128 size = input.sizes[input.rank - 2 + axis];
    const int64_t first = int64_t(position * size / sizes[axis]);
    const int64_t end = int64_t(((position + 1) * size + sizes[axis] - 1) / sizes[axis]);
    return Reach{first, end - first, 1};
  };
  WithFloatType(pooling.to.dtype, [&]<typename T>(T) {
    pooling.ForEachPixel<T>([&](const T* image, int64_t offset, int64_t y, int64_t x) {
      const Reach rows = reach(0, y), columns = reach(1, x);
      pooling.Average(image, offset, rows, columns, rows.count * columns.count);
    });
  });
}

constexpr Definition kOperators[] = {
    Declare<AdaptiveAveragePool>("aten::_adaptive_avg_pool2d.out"),
    Declare<AveragePool>("aten::avg_pool2d.out"),
    Declare<MaxPool>("aten::max_pool2d_with_indices.out"),
    Declare<MaxPoolBackward>("aten::max_pool2d_with_indices_backward.grad_input"),
};

}  // namespace

OperatorFamily pooling_operators() { return kOperators; }

}  // namespace pterun
