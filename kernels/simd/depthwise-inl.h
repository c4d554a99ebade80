// Included by kernels.cc, inside the namespace and target of one instruction set.

// The sums of one vector of channels for kPixels pixels, of which the first `pixels` exist.
// They begin at element `first` of the output.
template <int kPixels, typename Element>
class DepthwiseSums {
 public:
  HWY_INLINE DepthwiseSums(const DepthwiseRun<Element>& run, int64_t first, int64_t pixels,
                           int64_t channel, int64_t count)
      : run_(run), first_(first + channel), pixels_(pixels), channel_(channel), count_(count) {
    const Vector start = kIsInt8 ? LoadOr(0, run.bias, channel, count) : Splat(0);
    PTERUN_UNROLLED for (Vector& sum : sums) sum = start;
    if (kIsInt8 || HWY_LIKELY(!run.accumulates)) return;
    PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
      if (p < pixels) sums[p] = Load(run.output + first_ + p * run.output_stride, count);
    }
  }

  HWY_INLINE Vector LoadWeight(const float* from) {
    const Vector weight = Load(from, count_);
    total_ += weight;
    return weight;
  }

  HWY_INLINE void Finish() {
    if constexpr (kIsInt8) {
      PTERUN_UNROLLED for (Vector& sum : sums) {
        sum = hn::NegMulAdd(total_, Splat(run_.zero_point), sum);
      }
    } else {
      const Vector factor = LoadOr(1, run_.factors, channel_, count_);
      const Vector bias = LoadOr(0, run_.bias, channel_, count_);
      PTERUN_UNROLLED for (Vector& sum : sums) sum = hn::MulAdd(sum, factor, bias);
      if (HWY_UNLIKELY(run_.residual)) {
        PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
          if (p < pixels_) sums[p] += Load(run_.residual + first_ + p * run_.output_stride, count_);
        }
      }
    }
    Element* to = run_.output + first_;
    PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p, to += run_.output_stride) {
      Forget(to);
      if (p >= pixels_) return;
      Store(Clamp(sums[p], Splat(run_.min), Splat(run_.max)), to, count_);
    }
  }

  Vector sums[kPixels];

 private:
  static constexpr bool kIsInt8 = sizeof(Element) == 1;

  const DepthwiseRun<Element>& run_;
  const int64_t first_, pixels_, channel_, count_;
  Vector total_ = Splat(0);  // Of the weights.
};

// Does as many whole groups of kPixels as remain from `pixel`, and returns the pixel after them.
template <int kPixels, typename Element>
HWY_NOINLINE int64_t DepthwisePixels(const DepthwiseRun<Element>& shared, int64_t pixel) {
  const DepthwiseRun run = shared;  // The compiler cannot tell that stores leave it alone.
  for (; pixel + kPixels <= run.pixels; pixel += kPixels) {
    ForEachVector(run.channels, [&](int64_t channel, int64_t count) PTERUN_INLINE_LAMBDA {
      DepthwiseSums<kPixels, Element> block(run, pixel * run.output_stride, kPixels, channel,
                                            count);
      for (int64_t row = 0; row < run.tap_rows; ++row) {
        const Element* input =
            run.input + pixel * run.pixel_stride + row * run.tap_row_stride + channel;
        const float* weights = run.weights + row * run.weight_row_stride + channel;
        for (int64_t column = 0; column < run.tap_columns; ++column) {
          const Vector weight = block.LoadWeight(weights);
          PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
            block.sums[p] =
                hn::MulAdd(Load(input + p * run.pixel_stride, count), weight, block.sums[p]);
          }
          input += run.tap_column_stride;
          weights += run.channels;
        }
      }
      block.Finish();
    });
  }
  return pixel;
}

template <typename Element>
void Depthwise(const DepthwiseRun<Element>& run) {
  // With one tap there is no load to share, and memory is quickest in its own order.
  if (run.tap_rows * run.tap_columns == 1) return void(DepthwisePixels<1>(run, 0));
  int64_t pixel = run.pixels >= 8 ? DepthwisePixels<8>(run, 0) : 0;
  if (run.pixels - pixel >= 4) pixel = DepthwisePixels<4>(run, pixel);
  if (pixel < run.pixels) DepthwisePixels<1>(run, pixel);
}

// Some neighbouring pixels of each line of a band. Each input is loaded once, for all the pixels
// that have it under a tap.
template <int kPixels, int kTaps, int kStride, typename Element>
class DepthwiseBlock {
 public:
  static constexpr int kColumns = (kPixels - 1) * kStride + kTaps;

  HWY_INLINE DepthwiseBlock(const DepthwiseBand<Element>& band, int64_t pixel, int64_t pixels)
      : band_(band), pixel_(pixel), pixels_(pixels), left_(band.x.first + pixel * kStride) {
    const auto before = [&](int64_t column) {
      return (1u << std::clamp<int64_t>(column - left_, 0, kColumns)) - 1;
    };
    inside_ = before(band.x.size) & ~before(0);
  }

  // For one vector of channels. Only the kOuter columns at each end may lie beside the image.
  template <int kOuter>
  HWY_INLINE void Convolve(int64_t line, int64_t channel, int64_t count) const {
    const DepthwiseBand<Element>& band = band_;
    const int64_t step = band.tap_column_stride;
    const Vector padding = Splat(sizeof(Element) == 1 ? band.zero_point : 0);
    DepthwiseSums<kPixels, Element> block(
        band, line * band.output_line_stride + pixel_ * band.output_stride, pixels_, channel,
        count);
    const int64_t top = band.y.first + line * band.line_step;
    const int64_t end = std::min(band.tap_rows, band.y.size - top);
    for (int64_t row = std::max<int64_t>(-top, 0); row < end; ++row) {
      const float* const weights = band.weights + row * band.weight_row_stride + channel;
      Vector taps[kTaps];
      PTERUN_UNROLLED for (int tap = 0; tap < kTaps; ++tap) {
        taps[tap] = block.LoadWeight(weights + tap * band.channels);
      }
      const Element* input =
          band.input + ((top + row) * band.tap_row_stride + left_ * step + channel);
      uint32_t columns = inside_;
      Forget(columns);  // Or each test is done beforehand, and takes a place on the stack.
      _Pragma("GCC unroll 24") for (int i = 0; i < kColumns; ++i, input += step) {
        Forget(input);
        const bool is_inside = (i >= kOuter && i < kColumns - kOuter) || (columns >> i & 1);
        Vector x = HWY_LIKELY(is_inside) ? Load(input, count) : padding;
        if (kOuter < kColumns) Pin(x.raw);  // Or GCC loads it again for each tap.
        PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
          const int tap = i - p * kStride;
          if (tap >= 0 && tap < kTaps) block.sums[p] = hn::MulAdd(x, taps[tap], block.sums[p]);
        }
      }
    }
    block.Finish();
  }

 private:
  const DepthwiseBand<Element>& band_;
  const int64_t pixel_, pixels_, left_;
  uint32_t inside_;  // A bit for each column.
};

// Blocks go down the lines, so that the inputs which those share are still in the L1 cache.
template <int kPixels, int kTaps, int kStride, typename Element>
HWY_NOINLINE void DepthwiseBlocks(const DepthwiseBand<Element>& shared) {
  using Block = DepthwiseBlock<kPixels, kTaps, kStride, Element>;
  const DepthwiseBand band = shared;
  for (int64_t pixel = 0; pixel < band.pixels; pixel += kPixels) {
    const Block block(band, pixel, band.pixels - pixel);
    ForEachVector(band.channels, [&](int64_t channel, int64_t count) PTERUN_INLINE_LAMBDA {
      for (int64_t line = 0; line < band.lines; ++line) {
        block.template Convolve<Block::kColumns>(line, channel, count);
      }
    });
  }
}

// The same bits in fewer instructions, if no window lies more than half beside the image. The last
// block of a line overlaps the one before it, as does the last vector of channels.
template <int kPixels, int kTaps, int kStride>
HWY_NOINLINE void DepthwiseWholeBlocks(const DepthwiseBand<float>& shared) {
  // A vector is only a part of a cache line, so the channels go innermost.
  constexpr int64_t kChannelsAtOnce = 64;
  DepthwiseBand band = shared;
  band.accumulates = false, band.residual = nullptr;  // As they are, but the compiler must know.
  for (int64_t pixel = 0; pixel < band.pixels; pixel += kPixels) {
    const DepthwiseBlock<kPixels, kTaps, kStride, float> block(
        band, std::min(pixel, band.pixels - kPixels), kPixels);
    for (int64_t first = 0; first < band.channels; first += kChannelsAtOnce) {
      const int64_t end = std::min(first + kChannelsAtOnce, band.channels);
      for (int64_t line = 0; line < band.lines; ++line) {
        for (int64_t channel = first; channel < end; channel += kLanes) {
          block.template Convolve<kTaps / 2>(line, std::min(channel, band.channels - kLanes),
                                             kLanes);
        }
      }
    }
  }
}

template <int kPixels, int kTaps, int kStride, typename Element>
HWY_INLINE void DepthwiseInBlocksOf(const DepthwiseBand<Element>& band) {
  if constexpr (!kHasQuickParts && std::is_same_v<Element, float>) {
    const int64_t last_middle = band.x.first + (band.pixels - 1) * kStride + kTaps / 2;
    if (band.pixels >= kPixels && band.channels >= kLanes && !band.accumulates && !band.residual &&
        band.x.first + kTaps / 2 >= 0 && last_middle < band.x.size) {
      return DepthwiseWholeBlocks<kPixels, kTaps, kStride>(band);
    }
  }
  DepthwiseBlocks<kPixels, kTaps, kStride>(band);
}

// Most images are a multiple of 7 or of 8 wide.
template <int kTaps, int kStride, typename Element>
void DepthwiseOfBand(const DepthwiseBand<Element>& band) {
  if constexpr (kHasQuickParts && kTaps == 3 && std::is_same_v<Element, float>) {
    if (band.tap_rows == 3 && band.line_step == kStride && !band.accumulates && !band.residual &&
        band.output_stride == band.channels && band.weight_row_stride == 3 * band.channels) {
      return SlideAlongBand<kStride>(band);
    }
  }
  if ((band.pixels + 6) / 7 * 7 < (band.pixels + 7) / 8 * 8) {
    return DepthwiseInBlocksOf<7, kTaps, kStride>(band);
  }
  DepthwiseInBlocksOf<8, kTaps, kStride>(band);
}

template <typename Element>
constexpr DepthwiseKernels<Element> kDepthwise = [] {
  DepthwiseKernels<Element> kernels{
      .run = Depthwise<Element>,
      .band = {{},
               {},
               {DepthwiseOfBand<3, 1, Element>, DepthwiseOfBand<3, 2, Element>},
               {},
               {DepthwiseOfBand<5, 1, Element>, DepthwiseOfBand<5, 2, Element>},
               {},
               {DepthwiseOfBand<7, 1, Element>, DepthwiseOfBand<7, 2, Element>}}};
  // With these, a window of any width but 2 is a sum of bands.
  if constexpr (std::is_same_v<Element, float>) {
    kernels.band[0][0] = DepthwiseBlocks<8, 1, 1>;
    kernels.band[3][0] = DepthwiseBlocks<8, 4, 1>;
  }
  return kernels;
}();
