// Included by loops.cc, inside the namespace and target of one instruction set.
//
// Convolutions whose groups have too few outputs to fill a vector. No lane multiplies by a zero
// that stands for another group's weight, which would spread a NaN.

// A vector holds the outputs of several groups, and each lane picks its own group's inputs.
template <int kPixels>
HWY_NOINLINE int64_t NarrowGroupPixels(const DepthwiseRun<float>& shared, int group_inputs,
                                       int shift, int64_t pixel) {
  const DepthwiseRun<float> run = shared;
  const Integers first_inputs =
      hn::ShiftRightSame(hn::Iota(kIntegers, 0), shift) * hn::Set(kIntegers, group_inputs);
  for (; pixel + kPixels <= run.pixels; pixel += kPixels) {
    for (int64_t channel = 0; channel < run.channels; channel += kLanes) {
      const int64_t count = run.channels - channel, inputs = (count >> shift) * group_inputs;
      const int64_t at = pixel * run.channels + channel;
      Vector sums[kPixels], pixels[kPixels];
      PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
        sums[p] = LoadOr(0, run.accumulates ? run.output : nullptr, at + p * run.channels, count);
      }
      for (int64_t row = 0; row < run.tap_rows; ++row) {
        const float* input = run.input + pixel * run.pixel_stride + row * run.tap_row_stride +
                             (channel >> shift) * group_inputs;
        const float* weights = run.weights + row * run.weight_row_stride + channel;
        for (int64_t column = 0; column < run.tap_columns; ++column) {
          PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
            pixels[p] = Load(input + p * run.pixel_stride, inputs);
          }
          Integers lanes = first_inputs;
          for (int i = 0; i < group_inputs; ++i, weights += run.channels) {
            const Vector weight = Load(weights, count);
            const auto picks = hn::IndicesFromVec(kFloats, lanes);
            PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
              sums[p] = hn::MulAdd(hn::TableLookupLanes(pixels[p], picks), weight, sums[p]);
            }
            lanes += hn::Set(kIntegers, 1);
          }
          input += run.tap_column_stride;
        }
      }
      const Vector factor = LoadOr(1, run.factors, channel, count);
      const Vector bias = LoadOr(0, run.bias, channel, count);
      PTERUN_UNROLLED for (int p = 0; p < kPixels; ++p) {
        Vector sum = hn::MulAdd(sums[p], factor, bias);
        if (run.residual) sum += Load(run.residual + at + p * run.channels, count);
        Store(Clamp(sum, Splat(run.min), Splat(run.max)), run.output + at + p * run.channels,
              count);
      }
    }
  }
  return pixel;
}

void NarrowGroups(const DepthwiseRun<float>& run, int group_inputs, int group_outputs) {
  const int shift = std::countr_zero(unsigned(group_outputs));
  int64_t pixel = NarrowGroupPixels<kRegisters * 3 / 8>(run, group_inputs, shift, 0);
  pixel = NarrowGroupPixels<kRegisters / 8>(run, group_inputs, shift, pixel);
  NarrowGroupPixels<1>(run, group_inputs, shift, pixel);
}

// A vector holds neighbouring pixels of one output.
template <int kOutputs>
void ConvolvePlanes(const PlanarLine& shared) {
  constexpr int kBlock = kOutputs * 4 + 5 <= kRegisters ? 4 : 2;
  const PlanarLine line = shared;
  const auto block = [&]<int kVectors>(int64_t first, int64_t count) PTERUN_INLINE_LAMBDA {
    Vector sums[kOutputs][kVectors];
    PTERUN_UNROLLED for (int o = 0; o < kOutputs; ++o) PTERUN_EACH sums[o][v] = Splat(0);
    for (int64_t channel = 0; channel < line.channels; ++channel) {
      const float* weights = line.weights + channel * line.channel_weight_stride;
      const float* const input = line.input + first + channel * line.channel_stride;
      for (const int64_t tap : line.taps) {
        Vector pixels[kVectors];
        PTERUN_EACH pixels[v] = Load(input + tap + v * kLanes, count);
        PTERUN_UNROLLED for (int o = 0; o < kOutputs; ++o) {
          PTERUN_EACH sums[o][v] = hn::MulAdd(pixels[v], Splat(weights[o]), sums[o][v]);
        }
        weights += line.tap_weight_stride;
      }
    }
    PTERUN_UNROLLED for (int o = 0; o < kOutputs; ++o) {
      const Vector factor = Splat(line.factors ? line.factors[o] : 1);
      const Vector bias = Splat(line.bias ? line.bias[o] : 0);
      float* const to = line.output + o * line.plane_stride + first;
      PTERUN_EACH Store(hn::MulAdd(sums[o][v], factor, bias), to + v * kLanes, count);
    }
  };
  if (line.pixels < kBlock * kLanes) return ForEachBlock<kBlock, kLanes>(line.pixels, block);
  // The last block overlaps the one before it.
  for (int64_t first = 0; first < line.pixels; first += kBlock * kLanes) {
    block.template operator()<kBlock>(std::min(first, line.pixels - kBlock * kLanes), kLanes);
  }
}
