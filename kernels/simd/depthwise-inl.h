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

// Each input is loaded once for all the pixels of a block that have it under a tap. Blocks go down
// the lines, so that the inputs which those share are still in the L1 cache.
template <int kPixels, int kTaps, int kStride, typename Element>
HWY_NOINLINE void DepthwiseBlocks(const DepthwiseBand<Element>& shared) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
  const DepthwiseBand band = shared;
  const int64_t channels = band.channels, step = band.tap_column_stride;
  const Vector padding = Splat(sizeof(Element) == 1 ? band.zero_point : 0);
  for (int64_t pixel = 0; pixel < band.pixels; pixel += kPixels) {
    const int64_t left = band.x.first + pixel * kStride;
    const auto before = [&](int64_t column) {
      return (1u << std::clamp<int64_t>(column - left, 0, kColumns)) - 1;
    };
    const uint32_t inside = before(band.x.size) & ~before(0);
    ForEachVector(channels, [&](int64_t channel, int64_t count) PTERUN_INLINE_LAMBDA {
      for (int64_t line = 0; line < band.lines; ++line) {
        DepthwiseSums<kPixels, Element> block(
            band, line * band.output_line_stride + pixel * band.output_stride, band.pixels - pixel,
            channel, count);
        const int64_t top = band.y.first + line * band.line_step;
        const int64_t end = std::min(band.tap_rows, band.y.size - top);
        for (int64_t row = std::max<int64_t>(-top, 0); row < end; ++row) {
          const float* const weights = band.weights + row * band.weight_row_stride + channel;
          Vector taps[kTaps];
          PTERUN_UNROLLED for (int tap = 0; tap < kTaps; ++tap) {
            taps[tap] = block.LoadWeight(weights + tap * channels);
          }
          const Element* input =
              band.input + ((top + row) * band.tap_row_stride + left * step + channel);
          uint32_t columns = inside;
          Forget(columns);  // Or each test is done beforehand, and takes a place on the stack.
          _Pragma("GCC unroll 24") for (int i = 0; i < kColumns; ++i, input += step) {
            Forget(input);
            const Vector x = HWY_LIKELY(columns >> i & 1) ? Load(input, count) : padding;
            PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
              const int tap = i - p * kStride;
              if (tap >= 0 && tap < kTaps) block.sums[p] = hn::MulAdd(x, taps[tap], block.sums[p]);
            }
          }
        }
        block.Finish();
      }
    });
  }
}

// Whether no window lies more than half beside the image, and blocks and vectors can be whole.
template <int kPixels, int kTaps, int kStride>
HWY_INLINE bool SuitsWholeBlocks(const DepthwiseBand<float>& band) {
  return band.pixels >= kPixels && band.channels >= kLanes && !band.accumulates && !band.residual &&
         band.x.first >= -(kTaps / 2) &&
         band.x.first + (band.pixels - 1) * kStride + kTaps / 2 < band.x.size;
}

// DepthwiseBlocks() bit for bit, in fewer instructions. The last block of a line overlaps the one
// before it, as does the last vector of channels, and only a block's outer columns may be padding.
template <int kPixels, int kTaps, int kStride>
HWY_NOINLINE void DepthwiseWholeBlocks(const DepthwiseBand<float>& shared) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
  // The lines of a block share so many channels of input in the L1 cache.
  constexpr int64_t kChannelsAtOnce = 64;
  const DepthwiseBand band = shared;
  const int64_t channels = band.channels, step = band.tap_column_stride;
  for (int64_t next_pixel = 0; next_pixel < band.pixels; next_pixel += kPixels) {
    const int64_t pixel = std::min(next_pixel, band.pixels - kPixels);
    const int64_t left = band.x.first + pixel * kStride, right = band.x.size - left;
    for (int64_t first = 0; first < channels; first += kChannelsAtOnce) {
      const int64_t last = std::min(first + kChannelsAtOnce, channels);
      for (int64_t line = 0; line < band.lines; ++line) {
        const int64_t top = band.y.first + line * band.line_step;
        const int64_t skipped = std::max<int64_t>(-top, 0);
        const int64_t rows = std::min(band.tap_rows, band.y.size - top) - skipped;
        const int64_t corner = (top + skipped) * band.tap_row_stride + left * step;
        float* const output =
            band.output + line * band.output_line_stride + pixel * band.output_stride;
        for (int64_t next = first; next < last; next += kLanes) {
          const int64_t channel = std::min(next, channels - kLanes);
          Vector sums[1][kPixels];
          PTERUN_UNROLLED for (Vector& sum : sums[0]) sum = Splat(0);
          const float* weights = band.weights + skipped * band.weight_row_stride + channel;
          const float* input = band.input + (corner + channel);
          for (int64_t row = 0; row < rows; ++row) {
            Vector taps[kTaps];
            PTERUN_UNROLLED for (int i = 0; i < kTaps; ++i) taps[i] = Load(weights + i * channels);
            const float* from = input;
            _Pragma("GCC unroll 24") for (int i = 0; i < kColumns; ++i, from += step) {
              Forget(from);
              const bool is_inside =
                  (i >= kTaps / 2 || left + i >= 0) && (i < kColumns - kTaps / 2 || i < right);
              Vector x = HWY_LIKELY(is_inside) ? Load(from) : Splat(0);
              Pin(x.raw);
              PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
                const int tap = i - p * kStride;
                if (tap >= 0 && tap < kTaps) sums[0][p] = hn::MulAdd(x, taps[tap], sums[0][p]);
              }
            }
            Forget(weights += band.weight_row_stride);
            Forget(input += band.tap_row_stride);
          }
          PinAll(sums);
          const Vector factor = LoadOr(1, band.factors, channel, kLanes);
          const Vector bias = LoadOr(0, band.bias, channel, kLanes);
          float* to = output + channel;
          PTERUN_UNROLLED for (const Vector sum : sums[0]) {
            Store(Clamp(hn::MulAdd(sum, factor, bias), Splat(band.min), Splat(band.max)), to);
            Forget(to += band.output_stride);
          }
        }
      }
    }
  }
}

template <int kPixels, int kTaps, int kStride, typename Element>
HWY_INLINE void DepthwiseInBlocksOf(const DepthwiseBand<Element>& band) {
  if constexpr (!kHasQuickParts && std::is_same_v<Element, float>) {
    if (SuitsWholeBlocks<kPixels, kTaps, kStride>(band)) {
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
