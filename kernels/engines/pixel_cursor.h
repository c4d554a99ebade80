#pragma once

#include "kernels/core/widest_vectors.h"
#include "kernels/simd/tiles.h"
#include "runtime/toolkit/window.h"

namespace pterun {

// Walks over the output pixels of a convolution, finding the input of each tap for a tile.
class PixelCursor {
 public:
  using Word = simd::Word;

  // A tap beside the image reads `padding`.
  PixelCursor(const Window& window, const Word* images, int64_t pixel_stride, const Word* padding,
              int64_t pixel)
      : window_(window), pixel_stride_(pixel_stride), padding_(padding) {
    x_ = pixel % window_.x.output, pixel /= window_.x.output;
    y_ = pixel % window_.y.output, pixel /= window_.y.output;
    z_ = pixel % window_.z.output, pixel /= window_.z.output;
    image_ = images + pixel * ImageWords();
  }

  // Whether no tap of the next `rows` pixels is to the left or the right of the image.
  bool HasWholeLines(int64_t rows) const {
    return StaysInside(rows) || IsInside(0, window_.x.output - 1);
  }

  // Writes `count` addresses for each of the next `rows` pixels, and moves past them. Each line of
  // the window gives `per_line` addresses, and the first is number `first` in that order.
  void Gather(const Word** addresses, int64_t rows, int64_t first, int64_t count,
              int64_t per_line) {
    constexpr int64_t kManyTaps = 4;
    if (x_ + rows > window_.x.output && (count >= kManyTaps || window_.x.output < rows)) {
      const Corners corners = TakeCorners(rows);
      return OnWidestVectors<GatherAnywhere>(addresses, this, &corners, TapAt(first, per_line),
                                             count, per_line);
    }
    for (int64_t row = 0, run; row < rows; row += run) {
      run = std::min(rows - row, window_.x.output - x_);
      if (row == 0) {  // A fixed count takes less time.
        GatherRun<simd::kMaxTileRows>(addresses, run, first, count, per_line);
      } else {
        GatherRun<0>(addresses + row, run, first, count, per_line);
      }
      x_ += run - 1;
      Advance();
    }
  }

 private:
  static constexpr int kRows = simd::kMaxTileRows;

  struct Tap {
    int64_t column, row, plane;
  };
  Tap TapAt(int64_t number, int64_t per_line) const {
    if (number == 0) return {};
    return {number % per_line, number / per_line % window_.y.taps,
            number / per_line / window_.y.taps};
  }

  // Where the first tap of each pixel of a tile lies, which may be beside the image.
  struct Corners {
    uint64_t x[kRows], y[kRows], z[kRows];
    uintptr_t addresses[kRows];
  };

  uintptr_t BytesTo(uint64_t z, uint64_t y, uint64_t x) const {
    return ((z * window_.y.input + y) * window_.x.input + x) * pixel_stride_ * sizeof(Word);
  }

  // Moves past them.
  Corners TakeCorners(int64_t rows) {
    Corners corners;
    for (int i = 0; i < kRows; ++i) {
      const uint64_t x = window_.x.Start(x_), y = window_.y.Start(y_), z = window_.z.Start(z_);
      corners.x[i] = x, corners.y[i] = y, corners.z[i] = z;
      corners.addresses[i] = uintptr_t(image_) + BytesTo(z, y, x);
      if (i < rows) Advance();
    }
    return corners;
  }

  // For pixels on several lines. A vector holds one tap of them all.
  static void GatherAnywhere(const Word** addresses, const PixelCursor* cursor,
                             const Corners* shared, Tap tap, int64_t count, int64_t per_line) {
    const Corners corners = *shared;
    const auto [z, y, x] = cursor->window_;
    const uintptr_t padding = uintptr_t(cursor->padding_);
    const uintptr_t tap_bytes = cursor->BytesTo(0, 0, x.dilation);
    for (; count > 0; tap.column = 0) {
      const uint64_t dy = tap.row * y.dilation, dz = tap.plane * z.dilation;
      const uintptr_t line_bytes = cursor->BytesTo(dz, dy, 0);
      uint64_t widths[kRows];
#pragma GCC unroll 1
      for (int i = 0; i < kRows; ++i) {
        const bool has_line =
            (corners.y[i] + dy < uint64_t(y.input)) & (corners.z[i] + dz < uint64_t(z.input));
        widths[i] = has_line ? x.input : 0;
      }
      for (; tap.column < per_line && count > 0; ++tap.column, --count, addresses += kRows) {
        const uint64_t dx = tap.column * x.dilation, bytes = line_bytes + tap.column * tap_bytes;
#pragma GCC unroll 1
        for (int i = 0; i < kRows; ++i) {
          const uintptr_t address = corners.addresses[i] + bytes;
          addresses[i] =
              reinterpret_cast<const Word*>(corners.x[i] + dx < widths[i] ? address : padding);
        }
      }
      if (++tap.row == y.taps) tap.row = 0, ++tap.plane;
    }
  }

  // Whether no tap of these pixels of a line is to the left or the right of the image.
  bool IsInside(int64_t first, int64_t last) const {
    const WindowAxis& x = window_.x;
    return x.Start(first) >= 0 && x.Start(last) + (x.taps - 1) * x.dilation < x.input;
  }
  bool StaysInside(int64_t rows) const {
    return x_ + rows <= window_.x.output && IsInside(x_, x_ + rows - 1);
  }

  int64_t ImageWords() const { return window_.input_pixels() * pixel_stride_; }

  // For the next pixels of this line. Each tap gets kWritten addresses, if that is not 0.
  template <int kWritten>
  void GatherRun(const Word** addresses, int64_t pixels, int64_t first, int64_t count,
                 int64_t per_line) const {
    auto [column, row, plane] = TapAt(first, per_line);
    const WindowAxis axis = window_.x;
    const Word* const padding = padding_;
    const uintptr_t pixel_bytes = pixel_stride_ * sizeof(Word);
    const auto fill = [&](uintptr_t start, uintptr_t step) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < (kWritten ? kWritten : pixels); ++i) {
        addresses[i] = reinterpret_cast<const Word*>(start + i * step);
      }
    };
    for (const int64_t left = axis.Start(x_); count > 0; column = 0) {
      const int64_t y = window_.y.Start(y_) + row * window_.y.dilation;
      const int64_t z = window_.z.Start(z_) + plane * window_.z.dilation;
      const bool has_line =
          uint64_t(y) < uint64_t(window_.y.input) && uint64_t(z) < uint64_t(window_.z.input);
      const uintptr_t line = (uintptr_t(z) * window_.y.input + y) * axis.input;
      for (; column < per_line && count > 0; ++column, --count, addresses += simd::kMaxTileRows) {
        if (!has_line) {
          fill(uintptr_t(padding), 0);
          continue;
        }
        const int64_t x = left + column * axis.dilation;
        fill(uintptr_t(image_) + (line + x) * pixel_bytes, axis.stride * pixel_bytes);
        for (int64_t i = 0; i < pixels && x + i * axis.stride < 0; ++i) addresses[i] = padding;
        for (int64_t i = pixels; i-- > 0 && x + i * axis.stride >= axis.input;) {
          addresses[i] = padding;
        }
      }
      if (++row == window_.y.taps) row = 0, ++plane;
    }
  }

  void Advance() {
    if (++x_ < window_.x.output) return;
    x_ = 0;
    if (++y_ < window_.y.output) return;
    y_ = 0;
    if (++z_ < window_.z.output) return;
    z_ = 0;
    image_ += ImageWords();
  }

  const Window& window_;
  const int64_t pixel_stride_;
  const Word* const padding_;
  const Word* image_;
  int64_t z_;
  int64_t y_;
  int64_t x_;
};

}  // namespace pterun
