#pragma once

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

  // Whether the next `rows` pixels are on one line and none of their taps is beside the image.
  bool StaysInside(int64_t rows) const {
    const WindowAxis& x = window_.x;
    return x_ + rows <= x.output && x.Start(x_) >= 0 &&
           x.Start(x_ + rows - 1) + (x.taps - 1) * x.dilation < x.input;
  }

  // Writes `count` addresses for each of the next `rows` pixels, and moves past them. Each line of
  // the window gives `per_line` addresses, and the first is number `first` in that order.
  void Gather(const Word** addresses, int64_t rows, int64_t first, int64_t count,
              int64_t per_line) {
    if (!StaysInside(rows)) {
      for (int64_t row = 0; row < rows; ++row, Advance()) {
        GatherOne(addresses + row, first, count, per_line);
      }
      return;
    }
    GatherOne(addresses, first, count, per_line);
    for (int64_t tap = 0; tap < count; ++tap, addresses += simd::kMaxTileRows) {
      const Word* const start = addresses[0];
      const int64_t step = start == padding_ ? 0 : window_.x.stride * pixel_stride_;
      for (int64_t row = 1; row < rows; ++row) addresses[row] = start + row * step;
    }
    x_ += rows - 1;
    Advance();
  }

 private:
  int64_t ImageWords() const { return window_.input_pixels() * pixel_stride_; }

  void GatherOne(const Word** addresses, int64_t first, int64_t count, int64_t per_line) const {
    int64_t column = 0, row = 0, plane = 0;
    if (first) {
      column = first % per_line;
      row = first / per_line % window_.y.taps;
      plane = first / per_line / window_.y.taps;
    }
    const int64_t left = window_.x.Start(x_);
    for (int64_t tap = 0; tap < count; column = 0) {
      const int64_t y = window_.y.Start(y_) + row * window_.y.dilation;
      const int64_t z = window_.z.Start(z_) + plane * window_.z.dilation;
      const bool has_line =
          uint64_t(y) < uint64_t(window_.y.input) && uint64_t(z) < uint64_t(window_.z.input);
      const uint64_t width = has_line ? window_.x.input : 0;
      const int64_t line = (z * window_.y.input + y) * window_.x.input;
      for (; column < per_line && tap < count; ++column, ++tap) {
        const int64_t x = left + column * window_.x.dilation;
        addresses[tap * simd::kMaxTileRows] =
            uint64_t(x) < width ? image_ + (line + x) * pixel_stride_ : padding_;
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

  const Window window_;
  const int64_t pixel_stride_;
  const Word* const padding_;
  const Word* image_;
  int64_t z_;
  int64_t y_;
  int64_t x_;
};

}  // namespace pterun
