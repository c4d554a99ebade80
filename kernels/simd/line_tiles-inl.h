// Included by kernels.cc, inside the namespace and target of one instruction set.

// Each input is loaded once, for all the pixels that have a tap on it.
template <int kTaps, int kStride, int kPixels>
HWY_INLINE void SumLineTile(Vector (&sums)[kPixels], const ConvolvedLine& line, const float* input,
                            const char*& prefetch) {
  const int64_t depth = line.tile.depth, width = line.tile.panel_width;
  const float* b = reinterpret_cast<const float*>(line.tile.b);
  PTERUN_UNROLLED for (Vector& sum : sums) sum = Splat(0);
  int64_t lines = line.tile.taps;
  do {
    int64_t k = 0;
    do {
      Vector weights[kTaps];
      PTERUN_UNROLLED for (int tap = 0; tap < kTaps; ++tap) {
        weights[tap] = Load(b + tap * depth * width);
      }
      const float* from = input + k;
      _Pragma("GCC unroll 64") for (int i = 0; i < (kPixels - 1) * kStride + kTaps; ++i) {
        Vector x = Splat(*from);
        Pin(x.raw);
        Forget(from += depth);
        PTERUN_UNROLLED for (int tap = i % kStride; tap < kTaps; tap += kStride) {
          const int pixel = (i - tap) / kStride;
          if (tap <= i && pixel < kPixels) sums[pixel] = hn::MulAdd(x, weights[tap], sums[pixel]);
        }
      }
      __builtin_prefetch(prefetch += line.tile.prefetch_step, 0, 2);
      b += width;
    } while (++k < depth);
    b += (kTaps - 1) * depth * width;
    input += line.input_stride;
  } while (--lines > 0);
}

template <int kTaps, int kStride>
void ConvolveLine(const ConvolvedLine& line) {
  constexpr int kMostPixels = std::min<int>(kMaxLinePixels, kRegisters - kTaps - 1);
  GemmTile tile = line.tile;
  const float* input = line.input;
  const char* prefetch = tile.prefetch;
  const auto run = [&]<int kPixels>(int64_t pixels) PTERUN_INLINE_LAMBDA {
    Vector sums[1][kPixels];
    SumLineTile<kTaps, kStride>(sums[0], line, input, prefetch);
    PinAll(sums);
    if (pixels >= kPixels && (kHasQuickParts || tile.columns == kLanes)) {
      return FinishTile(tile, sums);
    }
    float stored[kPixels * kLanes];
    PTERUN_UNROLLED for (int i = 0; i < kPixels; ++i) Store(sums[0][i], stored + i * kLanes);
    FinishPartialColumn(tile, stored, int(std::min<int64_t>(pixels, kPixels)), 0);
  };
  int64_t left = line.pixels;
  for (; left > kMaxLinePixels / 2; left -= kMostPixels) {
    run.template operator()<kMostPixels>(left);
    if (left <= kMostPixels) return;
    input += kMostPixels * kStride * tile.depth;
    tile.c += kMostPixels * tile.c_stride;
    if (tile.residual) tile.residual += kMostPixels * tile.c_stride;
  }
  run.template operator()<kMaxLinePixels / 2>(left);
}

constexpr LineConvolvers kLineConvolvers = {{{ConvolveLine<3, 1>, ConvolveLine<3, 2>},
                                             {ConvolveLine<5, 1>, ConvolveLine<5, 2>},
                                             {ConvolveLine<7, 1>, ConvolveLine<7, 2>}}};
