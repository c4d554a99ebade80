// Included by kernels.cc, inside the namespace and target of one instruction set.

struct Float32Line {
  using Sum = Vector;
  static HWY_INLINE Sum Weights(const Word* b) { return Load(reinterpret_cast<const float*>(b)); }
  static HWY_INLINE Sum Input(const Word* a) { return Splat(*reinterpret_cast<const float*>(a)); }
  static HWY_INLINE void Add(Sum& sum, Sum x, Sum weights) { sum = hn::MulAdd(x, weights, sum); }

  template <int kPixels>
  static HWY_INLINE void Finish(GemmTile& tile, Sum (&sums)[1][kPixels], int64_t pixels) {
    if (pixels >= kPixels && (kHasQuickParts || tile.columns == kLanes)) {
      FinishTile(tile, sums);
    } else {
      float stored[kPixels * kLanes];
      PTERUN_UNROLLED for (int i = 0; i < kPixels; ++i) Store(sums[0][i], stored + i * kLanes);
      FinishPartialColumn(tile, stored, int(std::min<int64_t>(pixels, kPixels)), 0);
    }
    if (pixels <= kPixels) return;
    tile.c += kPixels * tile.c_stride;
    if (tile.residual) tile.residual += kPixels * tile.c_stride;
  }
};

template <typename Dot>
struct Int8Line : Dot {
  using Sum = Integers;
  static HWY_INLINE Sum Weights(const Word* b) { return Dot::Weights(LoadWords(b)); }
  static HWY_INLINE Sum Input(const Word* a) { return Dot::Input(SplatWord(a)); }

  template <int kPixels>
  static HWY_INLINE void Finish(GemmTile& tile, Sum (&sums)[1][kPixels], int64_t pixels) {
    if (pixels >= kPixels) {
      PutRounded(tile, sums, Dot::kInputOffset);
    } else {
      const Rounding rounding(tile, 0, true, Dot::kInputOffset);
      PTERUN_UNROLLED for (int i = 0; i < kPixels; ++i) {
        if (i < pixels) rounding.Put(sums[0][i], i);
      }
    }
    if (pixels > kPixels) tile.rounded += kPixels * tile.rounded_stride;
  }
};

// Each input is loaded once, for all the pixels that have a tap on it.
template <typename Kind, int kTaps, int kStride, int kPixels>
HWY_INLINE void SumLineTile(typename Kind::Sum (&sums)[kPixels], const ConvolvedLine& line,
                            const Word* input, const char*& prefetch) {
  using Sum = typename Kind::Sum;
  const int64_t depth = line.tile.depth, width = line.tile.panel_width;
  const int64_t pixel_stride = line.pixel_stride;
  const Word* b = line.tile.b;
  PTERUN_UNROLLED for (Sum& sum : sums) sum = hn::Zero(hn::DFromV<Sum>());
  int64_t lines = line.tile.taps;
  do {
    int64_t k = 0;
    do {
      Sum weights[kTaps];
      PTERUN_UNROLLED for (int tap = 0; tap < kTaps; ++tap) {
        weights[tap] = Kind::Weights(b + tap * depth * width);
      }
      const Word* from = input + k * line.step_stride;
      _Pragma("GCC unroll 64") for (int i = 0; i < (kPixels - 1) * kStride + kTaps; ++i) {
        Sum x = Kind::Input(from);
        Pin(x.raw);
        Forget(from += pixel_stride);
        PTERUN_UNROLLED for (int tap = i % kStride; tap < kTaps; tap += kStride) {
          const int pixel = (i - tap) / kStride;
          if (tap <= i && pixel < kPixels) Kind::Add(sums[pixel], x, weights[tap]);
        }
      }
      __builtin_prefetch(prefetch += line.tile.prefetch_step, 0, 2);
      b += width;
    } while (++k < depth);
    b += (kTaps - 1) * depth * width;
    input += line.input_stride;
  } while (--lines > 0);
}

template <typename Kind, int kTaps, int kStride>
void ConvolveLine(const ConvolvedLine& line) {
  constexpr int kSpare = std::is_same_v<Kind, Float32Line> ? 1 : 2;
  constexpr int kMostPixels = std::min<int>(kMaxLinePixels, kRegisters - kTaps - kSpare);
  GemmTile tile = line.tile;
  const Word* input = line.input;
  const char* prefetch = tile.prefetch;
  const auto run = [&]<int kPixels>(int64_t pixels) PTERUN_INLINE_LAMBDA {
    typename Kind::Sum sums[1][kPixels];
    SumLineTile<Kind, kTaps, kStride>(sums[0], line, input, prefetch);
    PinAll(sums);
    Kind::Finish(tile, sums, pixels);
  };
  constexpr int kFewPixels = kMaxLinePixels / 2;
  int64_t left = line.pixels;
  // Two short tiles beat a long one and a short one.
  for (; left > 2 * kFewPixels || (left > kFewPixels && left <= kMostPixels); left -= kMostPixels) {
    run.template operator()<kMostPixels>(left);
    if (left <= kMostPixels) return;
    input += kMostPixels * kStride * line.pixel_stride;
  }
  for (;; left -= kFewPixels) {
    run.template operator()<kFewPixels>(left);
    if (kMostPixels == 2 * kFewPixels || left <= kFewPixels) return;
    input += kFewPixels * kStride * line.pixel_stride;
  }
}

template <typename Kind>
constexpr LineConvolvers kLineConvolvers = {{
    {ConvolveLine<Kind, 3, 1>, ConvolveLine<Kind, 3, 2>},
    {ConvolveLine<Kind, 5, 1>, ConvolveLine<Kind, 5, 2>},
    {ConvolveLine<Kind, 7, 1>, ConvolveLine<Kind, 7, 2>},
}};
