// Included by kernels.cc, inside the namespace and target of one instruction set.

// One vector of channels for kPixels pixels, which share each load of a weight.
template <int kPixels, bool kIsWhole>
HWY_INLINE void DepthwiseBlock(const DepthwiseRun& run, int64_t pixel, int64_t channel) {
  const int64_t count = kIsWhole ? kLanes : run.channels - channel;
  Vector sums[kPixels];
  const Vector bias = run.bias ? Load(run.bias + channel, count) : hn::Zero(kFloats);
  PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) sums[p] = bias;

  for (int64_t row = 0; row < run.tap_rows; ++row) {
    const float* input = run.input + pixel * run.pixel_stride + row * run.tap_row_stride + channel;
    const float* weights = run.weights + row * run.weight_row_stride + channel;
    for (int64_t column = 0; column < run.tap_columns; ++column) {
      const Vector weight = Load(weights, count);
      PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
        sums[p] = hn::MulAdd(Load(input + p * run.pixel_stride, count), weight, sums[p]);
      }
      input += run.tap_column_stride;
      weights += run.channels;
    }
  }

  PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
    const int64_t at = (pixel + p) * run.channels + channel;
    if (run.residual) sums[p] += Load(run.residual + at, count);
    Store(Clamp(sums[p], Splat(run.min), Splat(run.max)), run.output + at, count);
  }
}

// Does as many whole groups of kPixels as remain from `pixel`, and returns the pixel after them.
template <int kPixels>
HWY_INLINE int64_t DepthwisePixels(const DepthwiseRun& run, int64_t pixel) {
  for (; pixel + kPixels <= run.pixels; pixel += kPixels) {
    int64_t channel = 0;
    for (; channel + kLanes <= run.channels; channel += kLanes) {
      DepthwiseBlock<kPixels, true>(run, pixel, channel);
    }
    if (channel < run.channels) DepthwiseBlock<kPixels, false>(run, pixel, channel);
  }
  return pixel;
}

void Depthwise(const DepthwiseRun& shared) {
  const DepthwiseRun run =
      shared;  // The compiler cannot tell that stores leave the original alone.
  DepthwisePixels<1>(run, DepthwisePixels<4>(run, DepthwisePixels<6>(run, 0)));
}
