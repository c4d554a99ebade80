// Included by kernels.cc, inside the namespace and target of one instruction set.
//
// The usual depthwise convolution in float32, for a set with 32 registers and masked loads.

// Takes a 3 x 3 window along kLines lines, with its weights in registers. A column of inputs is
// loaded once, and goes into the sums of all the pixels that have it under a tap.
template <int kLines, int kStride>
class SlidingWindow {
 public:
  static HWY_NOINLINE void Run(const DepthwiseBand<float>& shared, int64_t line) {
    const DepthwiseBand band = shared;
    for (int64_t channel = 0; channel < band.channels; channel += kLanes) {
      SlidingWindow(band, line, channel)
          .Slide(band.output + line * band.output_line_stride + channel);
    }
  }

 private:
  static constexpr int kRows = (kLines - 1) * kStride + 3;
  using Column = Vector[kRows];
  using Sums = Vector[kLines];

  HWY_INLINE SlidingWindow(const DepthwiseBand<float>& band, int64_t line, int64_t channel)
      : band_(band),
        lanes_(hn::FirstN(kFloats, std::min<int64_t>(band.channels - channel, kLanes))) {
    const auto load = [&](const float* from) PTERUN_INLINE_LAMBDA {
      return hn::MaskedLoad(lanes_, kFloats, from + channel);
    };
    PTERUN_UNROLLED for (int i = 0; i < 9; ++i) {
      weights_[i / 3][i % 3] = load(band.weights + i * band.channels);
    }
    factor_ = band.factors ? load(band.factors) : Splat(1);
    bias_ = band.bias ? load(band.bias) : Splat(0);
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
      const int64_t y = band.y.first + line * kStride + row;
      const bool is_inside = y >= 0 && y < band.y.size;
      rows_[row] = band.input + (is_inside ? y : 0) * band.tap_row_stride + channel;
      present_[row] = is_inside ? lanes_ : hn::MaskFalse(kFloats);
    }
  }

  HWY_INLINE void Read(Column& column, int64_t x) const {
    if (HWY_UNLIKELY(uint64_t(x) >= uint64_t(band_.x.size))) {
      PTERUN_UNROLLED for (Vector& input : column) input = Splat(0);
      return;
    }
    int64_t at = x * band_.channels;
    Forget(at);
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
      column[row] = hn::MaskedLoad(present_[row], kFloats, rows_[row] + at);
    }
  }

  // With the taps of column kTap, of which the first starts the sums.
  template <int kTap>
  HWY_INLINE void Add(Sums& to, const Sums& from, const Column& column) const {
    PTERUN_UNROLLED for (int line = 0; line < kLines; ++line) {
      const Vector* const x = column + line * kStride;
      Vector sum =
          kTap == 0 ? x[0] * weights_[0][0] : hn::MulAdd(x[0], weights_[0][kTap], from[line]);
      sum = hn::MulAdd(x[1], weights_[1][kTap], sum);
      to[line] = hn::MulAdd(x[2], weights_[2][kTap], sum);
    }
  }

  HWY_INLINE void Slide(float* output) const {
    const Vector min = Splat(band_.min), max = Splat(band_.max);
    Column column;
    Sums of_one, of_two, whole;  // By how many columns of taps they have.
    int64_t x = band_.x.first;
    Read(column, x++);
    Add<0>(of_one, of_one, column);
    if constexpr (kStride == 1) {
      Read(column, x++);
      Add<1>(of_two, of_one, column);
      Add<0>(of_one, of_one, column);
    }
    for (int64_t pixel = 0; pixel < band_.pixels; ++pixel, output += band_.channels) {
      if constexpr (kStride == 2) {
        Read(column, x++);
        Add<1>(of_two, of_one, column);
      }
      Read(column, x++);
      Add<2>(whole, of_two, column);
      if constexpr (kStride == 1) Add<1>(of_two, of_one, column);
      Add<0>(of_one, of_one, column);
      float* to = output;
      PTERUN_UNROLLED for (int line = 0; line < kLines; ++line, to += band_.output_line_stride) {
        Forget(to);
        hn::BlendedStore(Clamp(hn::MulAdd(whole[line], factor_, bias_), min, max), lanes_, kFloats,
                         to);
      }
    }
  }

  const DepthwiseBand<float>& band_;
  const hn::Mask<Floats> lanes_;
  Vector weights_[3][3], factor_, bias_;
  const float* rows_[kRows];
  hn::Mask<Floats> present_[kRows];
};

// The rows that it reads at once must not outnumber the mask registers.
template <int kStride>
void SlideAlongBand(const DepthwiseBand<float>& band) {
  constexpr int kMostLines = 4 / kStride;
  for (int64_t line = 0; line < band.lines; line += kMostLines) {
    const int64_t lines = std::min<int64_t>(band.lines - line, kMostLines);
    if (lines == 1) SlidingWindow<1, kStride>::Run(band, line);
    if (lines == 2) SlidingWindow<2, kStride>::Run(band, line);
    if constexpr (kMostLines == 4) {
      if (lines == 3) SlidingWindow<3, kStride>::Run(band, line);
      if (lines == 4) SlidingWindow<4, kStride>::Run(band, line);
    }
  }
}
