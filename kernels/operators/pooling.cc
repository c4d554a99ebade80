// Two-dimensional pooling in float32, on channels-last images.

#include <cmath>

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/window.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

// The first arguments are: [N, C, H, W] or [C, H, W], size, stride (empty for the size), padding.
class Pooling {
 protected:
  Pooling(Call call, std::optional<Argument> dilation, bool ceil_mode)
      : call_(call), input_(call[0].float32_tensor()) {
    if (input_.rank != 3) RequireRank(input_, 4, "the input");
    channels_ = input_.sizes[input_.rank - 3];
    for (int i = 0; WindowAxis* axis : {&y_, &x_}) {
      axis->input = input_.sizes[input_.rank - 2 + i];
      axis->taps = PerAxis(call[1], i, 2);
      axis->stride = call[2].count() > 0 ? PerAxis(call[2], i, 2) : axis->taps;
      axis->padding = PerAxis(call[3], i, 2);
      axis->dilation = dilation ? PerAxis(*dilation, i, 2) : 1;
      axis->Resolve(ceil_mode);
      ++i;
    }
  }

  void InferOutput(DType dtype, size_t output) const {
    const Dims order = input_.rank == 4 ? ChannelsLast(4) : Dims{1, 2, 0};
    Dims sizes = Sizes(input_);
    sizes[input_.rank - 2] = y_.output;
    sizes[input_.rank - 1] = x_.output;
    if (output == 0) call_.RequireLayout(0, order);
    call_.SetOutput(dtype, sizes, order, output);
  }

  struct Pixel {
    const float* image;
    int64_t offset;  // Of its channels in the output.
    int64_t y;
    int64_t x;
  };

  template <typename Visit>
  void ForEachPixel(const Visit& visit) const {
    const int64_t images = input_.rank == 4 ? input_.sizes[0] : 1;
    if (channels_ == 0) return;
    ParallelRanges(images * y_.output, x_.output * channels_, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const float* image =
            Data<float>(input_) + line / y_.output * y_.input * x_.input * channels_;
        for (int64_t x = 0; x < x_.output; ++x) {
          visit(Pixel{image, (line * x_.output + x) * channels_, line % y_.output, x});
        }
      }
    });
  }

  // Calls visit(channels, position in the image) for the taps that lie inside it.
  template <typename Visit>
  void ForEachTap(const Pixel& pixel, const Visit& visit) const {
    const auto rows = y_.Inside(pixel.y), columns = x_.Inside(pixel.x);
    for (int64_t row = rows.first; row < rows.first + rows.count; ++row) {
      for (int64_t column = columns.first; column < columns.first + columns.count; ++column) {
        const int64_t position = (y_.Start(pixel.y) + row * y_.dilation) * x_.input +
                                 x_.Start(pixel.x) + column * x_.dilation;
        visit(pixel.image + position * channels_, position);
      }
    }
  }

  Call call_;
  const Tensor& input_;
  int64_t channels_;
  WindowAxis y_;
  WindowAxis x_;
};

// (..., dilation, ceil mode) -> (maxima, their positions)
struct MaxPool : Pooling {
  explicit MaxPool(Call call) : Pooling(call, call[4], call[5].boolean()) {}

  void Infer() const {
    InferOutput(PTERUN_FLOAT32, 0);
    InferOutput(PTERUN_INT64, 1);
  }

  void Run() const {
    float* const output = Data<float>(call_.output(0));
    int64_t* const positions = call_.IsUsed(1) ? Data<int64_t>(call_.output(1)) : nullptr;
    const int64_t channels = channels_;
    ForEachPixel([&](const Pixel& pixel) {
      float* __restrict best = output + pixel.offset;
      std::fill_n(best, channels, -INFINITY);
      if (positions) std::fill_n(positions + pixel.offset, channels, -1);
      ForEachTap(pixel, [&](const float* tap, int64_t position) {
        for (int64_t c = 0; positions && c < channels; ++c) {
          int64_t& where = positions[pixel.offset + c];
          if (where < 0 || tap[c] > best[c] || tap[c] != tap[c]) where = position;
        }
        for (int64_t c = 0; c < channels; ++c) {
          const float x = tap[c], so_far = best[c];
          best[c] = (x > so_far) | (x != x) ? x : so_far;
        }
      });
    });
  }
};

// (..., ceil mode, whether padding counts, divisor?)
struct AveragePool : Pooling {
  explicit AveragePool(Call call) : Pooling(call, std::nullopt, call[4].boolean()) {}

  void Infer() const { InferOutput(PTERUN_FLOAT32, 0); }

  void Run() const {
    const bool counts_padding = call_[5].boolean();
    const double fixed_divisor = call_[6].number_or(0);
    // Ceil mode can take a window past the padding, and that part never counts.
    const auto taps = [&](const WindowAxis& axis, int64_t position) {
      return counts_padding ? std::min(axis.taps, axis.input + axis.padding - axis.Start(position))
                            : axis.Inside(position).count;
    };
    float* const output = Data<float>(call_.output());
    const int64_t channels = channels_;
    ForEachPixel([&](const Pixel& pixel) {
      float* __restrict sums = output + pixel.offset;
      std::fill_n(sums, channels, 0.0f);
      ForEachTap(pixel, [&](const float* tap, int64_t) {
        for (int64_t c = 0; c < channels; ++c) sums[c] += tap[c];
      });
      const float divisor =
          fixed_divisor != 0 ? float(fixed_divisor) : float(taps(y_, pixel.y) * taps(x_, pixel.x));
      for (int64_t c = 0; c < channels; ++c) sums[c] /= divisor;
    });
  }
};

constexpr pterun_operator kOperators[] = {
    Declare<AveragePool>("aten::avg_pool2d.out", 7),
    Declare<MaxPool>("aten::max_pool2d_with_indices.out", 6),
};

}  // namespace

OperatorFamily pooling_operators() { return kOperators; }

}  // namespace pterun
