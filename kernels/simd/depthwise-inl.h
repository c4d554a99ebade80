// Included by kernels.cc, inside the namespace and target of one instruction set.

// One vector of channels for kPixels pixels, which share each load of a weight. If kTaps is not 0,
// a row has that many taps and the pixels are one tap apart, so they share each input too.
template <int kPixels, int kTaps, typename Element>
HWY_INLINE void DepthwiseBlock(const DepthwiseRun<Element>& run, int64_t pixel, int64_t channel,
                               int64_t count) {
  constexpr bool kIsInt8 = sizeof(Element) == 1;
  Vector sums[kPixels], total = hn::Zero(kFloats);
  const Vector bias = LoadOr(0, run.bias, channel, count);
  PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) sums[p] = kIsInt8 ? bias : Splat(0);
  if (!kIsInt8 && run.accumulates) {
    PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
      sums[p] = Load(run.output + (pixel + p) * run.channels + channel, count);
    }
  }

  for (int64_t row = 0; row < run.tap_rows; ++row) {
    const Element* input =
        run.input + pixel * run.pixel_stride + row * run.tap_row_stride + channel;
    const float* weights = run.weights + row * run.weight_row_stride + channel;
    if constexpr (kTaps > 0) {
      Vector taps[kTaps];
      PTERUN_UNROLLED for (int tap = 0; tap < kTaps; ++tap) {
        total += taps[tap] = Load(weights + tap * run.channels, count);
      }
      PTERUN_UNROLLED for (int i = 0; i < kPixels + kTaps - 1; ++i, input += run.pixel_stride) {
        const Vector x = Load(input, count);
        PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
          if (i >= p && i - p < kTaps) sums[p] = hn::MulAdd(x, taps[i - p], sums[p]);
        }
      }
      continue;
    }
    for (int64_t column = 0; column < run.tap_columns; ++column) {
      const Vector weight = Load(weights, count);
      total += weight;
      PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
        sums[p] = hn::MulAdd(Load(input + p * run.pixel_stride, count), weight, sums[p]);
      }
      input += run.tap_column_stride;
      weights += run.channels;
    }
  }

  const Vector factor = LoadOr(1, run.factors, channel, count);
  PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
    const int64_t at = (pixel + p) * run.channels + channel;
    if constexpr (kIsInt8) {
      sums[p] = hn::NegMulAdd(total, Splat(run.zero_point), sums[p]);
    } else {
      sums[p] = hn::MulAdd(sums[p], factor, bias);
      if (run.residual) sums[p] += Load(run.residual + at, count);
    }
    Store(Clamp(sums[p], Splat(run.min), Splat(run.max)), run.output + at, count);
  }
}

// Does as many whole groups of kPixels as remain from `pixel`, and returns the pixel after them.
template <int kPixels, int kTaps, typename Element>
HWY_NOINLINE int64_t DepthwisePixels(const DepthwiseRun<Element>& shared, int64_t pixel) {
  const DepthwiseRun run = shared;  // The compiler cannot tell that stores leave it alone.
  for (; pixel + kPixels <= run.pixels; pixel += kPixels) {
    int64_t channel = 0;
    for (; channel + kLanes <= run.channels; channel += kLanes) {
      DepthwiseBlock<kPixels, kTaps>(run, pixel, channel, kLanes);
    }
    if (channel < run.channels) {
      DepthwiseBlock<kPixels, 0>(run, pixel, channel, run.channels - channel);
    }
  }
  return pixel;
}

template <typename Element>
void Depthwise(const DepthwiseRun<Element>& run) {
  int64_t pixel = 0;
  if (run.pixels >= 6) {
    const int64_t taps = run.pixel_stride == run.tap_column_stride ? run.tap_columns : 0;
    pixel = taps == 3   ? DepthwisePixels<6, 3>(run, 0)
            : taps == 5 ? DepthwisePixels<6, 5>(run, 0)
            : taps == 7 ? DepthwisePixels<6, 7>(run, 0)
                        : DepthwisePixels<6, 0>(run, 0);
  }
  if (run.pixels - pixel >= 4) pixel = DepthwisePixels<4, 0>(run, pixel);
  if (pixel < run.pixels) DepthwisePixels<1, 0>(run, pixel);
}
