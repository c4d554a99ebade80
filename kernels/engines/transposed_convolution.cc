#include "kernels/engines/transposed_convolution.h"

#include "kernels/engines/tap_pairs.h"
#include "kernels/simd/loops.h"

namespace pterun {
namespace {

// So many have their products in the cache.
int64_t PixelsPerBatch(const Convolver& job) {
  constexpr int64_t kCachedFloats = 1 << 18;
  // To pay for reading the weights, which are as large as the products of a pixel for each input.
  const int64_t fewest = std::min<int64_t>(job.filter.sizes[0] / job.filter.groups + 2, 96);
  const int64_t per_pixel = job.filter.taps() * job.filter.outputs();
  return std::min(std::max(kCachedFloats / per_pixel, fewest),
                  job.input.sizes[0] * job.window.output_pixels());
}

// So many neighbouring taps of different pixels never meet.
int64_t TapsApart(const WindowAxis& axis) {
  return axis.dilation == 1 ? std::min(axis.stride, axis.taps) : 1;
}

// Adds the products of a batch to the output, a box of taps that never meet at a time.
class Spreader {
 public:
  // The products are [pixel, group, tap, output of the group].
  Spreader(const Convolver& job, const float* products, int64_t first_pixel)
      : job_(job), products_(products), first_pixel_(first_pixel) {}

  void Run(int64_t pixels) const {
    const auto& [z, y, x] = job_.window;
    const int64_t deep = TapsApart(z), tall = TapsApart(y);
    const int64_t wide = job_.filter.groups == 1 ? TapsApart(x) : 1;
    const int64_t cost = deep * tall * (wide * job_.filter.outputs() + 8);
    for (int64_t dz = 0; dz < z.taps; dz += deep) {
      for (int64_t dy = 0; dy < y.taps; dy += tall) {
        for (int64_t dx = 0; dx < x.taps; dx += wide) {
          ParallelRanges(pixels, cost, [&](int64_t begin, int64_t end) {
            for (int64_t plane = dz; plane < std::min(dz + deep, z.taps); ++plane) {
              for (int64_t line = dy; line < std::min(dy + tall, y.taps); ++line) {
                AddTaps(plane * y.taps + line, {dx, std::min(wide, x.taps - dx)}, begin, end);
              }
            }
          });
        }
      }
    }
  }

 private:
  // Some neighbours in one line of the window. Their products lie together, as their outputs do.
  void AddTaps(int64_t tap_line, WindowAxis::TapRange taps, int64_t begin, int64_t end) const {
    const WindowAxis& x = job_.window.x;
    const int64_t outputs = job_.filter.outputs(), groups = job_.filter.groups;
    const int64_t each = outputs / groups, columns = job_.filter.taps() * each;
    const auto add_line = [&](int64_t p, int64_t at, int64_t stop, int64_t q) {
      for (int64_t count; at < stop; at += count) {
        const int64_t left = x.Start(at) + taps.first * x.dilation;
        const int64_t cut = std::max<int64_t>(-left, 0);
        const int64_t inside = std::min(taps.count, x.input - left) - cut;
        const bool is_whole = inside == taps.count;
        count = is_whole ? std::min(stop - at, (x.input - left - inside) / x.stride + 1) : 1;
        if (inside <= 0) continue;
        float* const to = Data<float>(job_.output) + (q + left + cut) * outputs;
        const float* const from = products_ + (p + at - first_pixel_) * groups * columns +
                                  (tap_line * x.taps + taps.first + cut) * each;
        for (int64_t group = 0; group < groups; ++group) {
          simd::ActiveLoops().add_to_rows(
              to + group * each, x.stride * outputs,
              {from + group * columns, count, inside * each, groups * columns});
        }
      }
    };
    ForEachLinePair(job_.window, tap_line, first_pixel_ + begin, first_pixel_ + end, add_line);
  }

  const Convolver& job_;
  const float* const products_;
  const int64_t first_pixel_;
};

}  // namespace

int64_t CountTransposedProducts(const Convolver& job) {
  const Filter& filter = job.filter;
  return filter.is_depthwise() ? 0 : PixelsPerBatch(job) * filter.taps() * filter.outputs();
}

void AddTransposed(const Convolver& job, const float* packed, float* products) {
  const Filter& filter = job.filter;
  const int64_t inputs = filter.inputs(), outputs = filter.outputs(), groups = filter.groups;
  const int64_t columns = filter.taps() * outputs / groups;
  const int64_t pixels = Numel(job.input) / inputs, batch = PixelsPerBatch(job);
  const float* const input = Data<float>(job.input);
  float* const output = Data<float>(job.output);
  for (int64_t first = 0; first < pixels; first += batch) {
    const int64_t count = std::min(batch, pixels - first);
    if (filter.is_depthwise()) {
      ForEachTap(job.window, first, count, outputs, [=](int64_t tap, int64_t p, int64_t q) {
        float* __restrict to = output + q * outputs;
        const float *from = input + p * outputs, *weights = packed + tap * outputs;
        for (int64_t i = 0; i < outputs; ++i) to[i] += from[i] * weights[i];
      });
      continue;
    }
    Multiply({.layout = filter.layout(),
              .b = packed,
              .rows = count,
              .a = input + first * inputs,
              .a_stride = inputs,
              .a_batch_stride = inputs / groups,
              .c = products,
              .c_stride = groups * columns,
              .c_batch_stride = columns});
    Spreader(job, products, first).Run(count);
  }
}

}  // namespace pterun
