// Included by kernels.cc, inside the namespace and target of one instruction set.
//
// The three rows of a window's column go into one word, so a column is one dot product. Putting
// them there and narrowing the sums both work within 16 bytes, and undo each other's order.

template <typename Dot>
class Int8Columns {
 public:
  using Four = Integers[4];
  using enum Int8DepthwiseLine::Array;

  HWY_INLINE Int8Columns(const Int8DepthwiseLine& line, int64_t group, int64_t first_channel,
                         const int8_t* padding)
      : line_(line),
        arrays_(line.packed + group * kArrays * 4 * kLanes),
        padding_(hn::Load(kBytes, padding)) {
    PTERUN_UNROLLED for (int row = 0; row < 3; ++row) {
      rows_[row] = line.rows[row] ? line.rows[row] + first_channel : padding;
      steps_[row] = line.rows[row] ? line.channels : 0;
    }
  }

  HWY_INLINE void Read(int64_t column) {
    hn::Vec<Bytes> rows[3] = {padding_, padding_, padding_};
    if (HWY_LIKELY(uint64_t(column) < uint64_t(line_.width))) {
      PTERUN_UNROLLED for (int row = 0; row < 3; ++row) {
        rows[row] = hn::LoadU(kBytes, rows_[row] + column * steps_[row]);
      }
    }
    PTERUN_UNROLLED for (auto& row : rows) {
      row = hn::BitCast(kBytes, Dot::Input(hn::BitCast(kIntegers, row)));
    }
    // The fourth byte meets a weight of zero.
    const auto low = hn::ZipLower(kHalves, rows[0], rows[1]),
               high = hn::ZipUpper(kHalves, rows[0], rows[1]);
    const auto last_low = hn::ZipLower(kHalves, rows[2], rows[2]),
               last_high = hn::ZipUpper(kHalves, rows[2], rows[2]);
    column_[0] = hn::ZipLower(kIntegers, low, last_low);
    column_[1] = hn::ZipUpper(kIntegers, low, last_low);
    column_[2] = hn::ZipLower(kIntegers, high, last_high);
    column_[3] = hn::ZipUpper(kIntegers, high, last_high);
  }

  // These take the column that was read last as the window's first, or as a later one.
  HWY_INLINE void Start(Four& sums) const {
    PTERUN_UNROLLED for (int v = 0; v < 4; ++v) sums[v] = Packed(kStarts, v);
    Add(sums, 0);
  }
  HWY_INLINE void Add(Four& sums, int tap) const {
    PTERUN_UNROLLED for (int v = 0; v < 4; ++v) {
      Dot::Add(sums[v], column_[v], Packed(kWeights + tap, v));
    }
  }

  HWY_INLINE void Put(const Four& sums, int8_t* to, hn::Vec<Bytes> min) const {
    Four nearest;
    PTERUN_UNROLLED for (int v = 0; v < 4; ++v) {
      const Vector real = hn::MulAdd(AsFloats(sums[v]), hn::BitCast(kFloats, Packed(kScales, v)),
                                     hn::BitCast(kFloats, Packed(kBiases, v)));
      nearest[v] = NearestAtMost(real, Splat(line_.max));
    }
    hn::StoreU(Narrow(nearest[0], nearest[1], nearest[2], nearest[3], min), kBytes, to);
  }

 private:
  HWY_INLINE Integers Packed(int array, int v) const {
    return LoadWords(arrays_ + (4 * array + v) * kLanes);
  }

  const Int8DepthwiseLine& line_;
  const Word* const arrays_;
  const hn::Vec<Bytes> padding_;
  const int8_t* rows_[3];
  int64_t steps_[3];
  Four column_;
};

// With a kStride, neighbours share their columns. Without, it takes any stride and dilation.
template <typename Dot, int kStride>
HWY_NOINLINE void Int8DepthwiseOfStride(const Int8DepthwiseLine& shared) {
  const Int8DepthwiseLine line = shared;  // The compiler cannot tell that stores leave it alone.
  alignas(64) int8_t padding[4 * kLanes];
  hn::Store(hn::Set(kBytes, line.zero_point), kBytes, padding);
  const auto min = LowestByte(line.min, line.max);
  for (int64_t group = 0; group * 4 * kLanes < line.channels; ++group) {
    const int64_t first_channel = line.FirstChannel(group, line.channels, kLanes);
    Int8Columns<Dot> columns(line, group, first_channel, padding);
    Integers sums[4], next[4];
    int64_t column = line.first_column;
    if constexpr (kStride > 0) columns.Read(column), columns.Start(sums);
    if constexpr (kStride == 1) columns.Read(++column), columns.Add(sums, 1), columns.Start(next);
    int8_t* to = line.output + first_channel;
    for (int64_t pixel = 0; pixel < line.pixels; ++pixel, to += line.channels) {
      const int64_t step = kStride > 0 ? 1 : line.dilation;
      if constexpr (kStride == 0) {
        columns.Read(column = line.first_column + pixel * line.stride), columns.Start(sums);
      }
      if constexpr (kStride != 1) columns.Read(column += step), columns.Add(sums, 1);
      columns.Read(column += step), columns.Add(sums, 2);
      columns.Put(sums, to, min);
      if constexpr (kStride == 2) columns.Start(sums);
      if constexpr (kStride == 1) {
        PTERUN_UNROLLED for (int v = 0; v < 4; ++v) sums[v] = next[v];
        columns.Add(sums, 1), columns.Start(next);
      }
    }
  }
}

template <typename Dot>
void Int8Depthwise(const Int8DepthwiseLine& line) {
  if (line.dilation > 1 || line.stride > 2) return Int8DepthwiseOfStride<Dot, 0>(line);
  line.stride == 1 ? Int8DepthwiseOfStride<Dot, 1>(line) : Int8DepthwiseOfStride<Dot, 2>(line);
}
