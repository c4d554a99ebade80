#include "kernels/engines/plane_pooling.h"

#include "kernels/engines/range.h"

namespace pterun::pooling {
namespace {

constexpr int64_t kRoom = 4 * Windows::kWidestOnPlanes, kMostLines = 64;
// What a vector of windows may read past the last of them.
constexpr int64_t kSlack = 16 * simd::kLongestWindowStep;

// The lines under each line of output are first pooled into one, which is given its padding. A band
// of those is then pooled along itself.
class Planes {
 public:
  Planes(Workspace& space, const Windows& windows, float* to, const float* from,
         const std::optional<Divisor>& divisor)
      : windows_(windows),
        x_(windows.window.x),
        divisor_(divisor),
        if_empty_(divisor ? 0 : -INFINITY),
        has_vectors_(!windows.is_adaptive && x_.stride <= simd::kLongestWindowStep),
        to_(to),
        from_(from),
        slices_(windows.Reaches(space, windows.window.z)),
        rows_(windows.Reaches(space, windows.window.y)),
        columns_(has_vectors_ ? nullptr : windows.Reaches(space, x_)) {}

  void Run() const {
    const auto& [z, y, x] = windows_.window;
    const int64_t step = windows_.is_adaptive ? CeilDiv(x.input, x.output) : x.stride;
    const int64_t most_pixels = (kRoom - Windows::kWidestOnPlanes) / step;
    const int64_t pieces = CeilDiv(x.output, most_pixels);
    const int64_t lines = windows_.layout.count * z.output * y.output;
    const int64_t cost =
        std::max(windows_.input_pixels() / (z.output * y.output), x.output) / pieces;
    ParallelRanges(pieces * lines, cost, [&](int64_t begin, int64_t end) {
      for (int64_t piece = begin / lines; piece * lines < end; ++piece) {
        RunPiece(std::max<int64_t>(begin - piece * lines, 0), std::min(end - piece * lines, lines),
                 PieceOf(x.output, pieces, piece));
      }
    });
  }

 private:
  // The part of a padded line that these pixels of the output read.
  Range Under(Range pixels) const {
    const int64_t last = pixels.first + pixels.count - 1;
    if (windows_.is_adaptive) {
      const int64_t first = columns_[pixels.first].first;
      return {first, columns_[last].first + columns_[last].count - first};
    }
    return {x_.Start(pixels.first),
            (pixels.count - 1) * x_.stride + (x_.taps - 1) * x_.dilation + 1};
  }

  void RunPiece(int64_t line, int64_t end, Range pixels) const {
    const auto& [z, y, x] = windows_.window;
    const Range under = Under(pixels);
    const int64_t left = std::max<int64_t>(under.first, 0);
    const int64_t inside = std::min(under.first + under.count, x.input) - left;
    const int64_t at_once = std::min({kRoom / under.count, kMostLines, end - line});
    alignas(64) float band[kRoom + kSlack], row_divisors[kMostLines], column_divisors[kRoom];
    std::fill_n(band, at_once * under.count + kSlack, if_empty_);
    if (divisor_) CountColumns(column_divisors, pixels);
    int64_t row = line % y.output, slice = line / y.output % z.output;
    const float* image = from_ + line / y.output / z.output * windows_.input_pixels();
    for (int64_t count; line < end; line += count) {
      count = std::min(at_once, end - line);
      for (int64_t i = 0; i < count; ++i) {
        const Box box{slices_[slice], rows_[row], Reach{left, 1, 1, 1}};
        if (inside > 0) PoolDown(band + i * under.count + (left - under.first), image, box, inside);
        if (divisor_) row_divisors[i] = CountTaps(box) ? float(divisor_->For(box)) : 1;
        if (++row < y.output) continue;
        row = 0;
        if (++slice == z.output) slice = 0, image += windows_.input_pixels();
      }
      PoolAlong(to_ + line * x.output + pixels.first, {band, count, pixels.count, under.count},
                pixels.first, under.first, row_divisors, column_divisors);
    }
  }

  void CountColumns(float* divisors, Range pixels) const {
    for (int64_t i = 0; i < pixels.count; ++i) {
      const Reach reach =
          columns_ ? columns_[pixels.first + i] : windows_.ReachOf(x_, pixels.first + i);
      divisors[i] = divisor_->fixed || reach.count == 0 ? 1 : float(divisor_->Count(reach));
    }
  }

  void PoolDown(float* to, const float* image, const Box& box, int64_t length) const {
    if (CountTaps(box) == 0) return void(std::fill_n(to, length, if_empty_));
    simd::PoolBox pixels = windows_.InImage(image, box);
    pixels.channels = length;
    if (CountTaps(box) == 1)
      return simd::ActiveLoops().copy_rows(to, 0, {pixels.corner, 1, length, 0});
    if (divisor_) return simd::ActiveLoops().average_pool(to, pixels, 1);
    simd::ActiveLoops().max_pool(to, pixels);
  }

  // The band's lines begin at column `start` of the input, and give the pixels from `first` on.
  void PoolAlong(float* to, const simd::Lines& band, int64_t first, int64_t start,
                 const float* row_divisors, const float* column_divisors) const {
    const simd::Loops& loops = simd::ActiveLoops();
    if (has_vectors_) {
      const simd::RowWindows windows{band, x_.taps, x_.stride, x_.dilation};
      if (!divisor_) return loops.max_pool_rows(to, x_.output, windows);
      return loops.average_pool_rows(to, x_.output, windows, row_divisors, column_divisors);
    }
    for (int64_t row = 0; row < band.count; ++row, to += x_.output) {
      for (int64_t i = 0; i < band.length; ++i) {
        const Reach& reach = columns_[first + i];
        const int64_t at = row * band.stride + reach.first - start;
        float pooled = if_empty_;
        bool has_nan = false;
        for (int64_t tap = 0; tap < reach.count; ++tap) {
          const float value = band.data[at + tap * reach.step];
          pooled = divisor_ ? pooled + value : std::max(pooled, value);
          has_nan |= value != value;
        }
        to[i] = has_nan    ? NAN
                : divisor_ ? pooled / (row_divisors[row] * column_divisors[i])
                           : pooled;
      }
    }
  }

  const Windows& windows_;
  const WindowAxis& x_;
  const std::optional<Divisor> divisor_;
  const float if_empty_;
  const bool has_vectors_;
  float* const to_;
  const float* const from_;
  const Reach* const slices_;
  const Reach* const rows_;
  const Reach* const columns_;
};

}  // namespace

void PoolPlanes(Workspace& space, const Windows& windows, float* to, const float* from,
                const std::optional<Divisor>& divisor) {
  if (CheckedProduct(windows.output_sizes) == 0) return;
  const Planes planes(space, windows, to, from, divisor);
  if (!space.is_planning()) planes.Run();
}

}  // namespace pterun::pooling
