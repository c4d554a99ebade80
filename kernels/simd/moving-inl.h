// Included by loops.cc, inside the namespace and target of one instruction set.

HWY_INLINE void TransposeCorner(float* to, int64_t to_stride, const float* from,
                                int64_t from_stride, int64_t rows, int64_t columns) {
  Vector square[kLanes];
  PTERUN_UNROLLED for (int i = 0; i < kLanes; ++i) {
    square[i] = i < rows ? Load(from + i * from_stride, columns) : Splat(0);
  }
  TransposeSquare(square);
  PTERUN_UNROLLED for (int i = 0; i < kLanes; ++i) {
    if (i < columns) Store(square[i], to + i * to_stride, rows);
  }
}

void Transpose(float* to, int64_t stride, const Lines& shared) {
  const Lines rows = shared;
  for (int64_t row = 0; row < rows.count; row += kLanes) {
    for (int64_t column = 0; column < rows.length; column += kLanes) {
      float* const target = to + column * stride + row;
      const float* const corner = rows.data + row * rows.stride + column;
      if (row + kLanes <= rows.count && column + kLanes <= rows.length) {
        TransposeCorner(target, stride, corner, rows.stride, kLanes, kLanes);
      } else {
        TransposeCorner(target, stride, corner, rows.stride, rows.count - row,
                        rows.length - column);
      }
    }
  }
}

// Resizing, padding and unfolding pick elements that lie close together, which takes one load.
void Gather(float* to, const float* from, const int64_t* offsets, int64_t count, int64_t room) {
  constexpr hn::RebindToUnsigned<Floats> kUnsigned;
  const Word* const words = reinterpret_cast<const Word*>(offsets);
  int64_t i = 0;
  for (; room >= kLanes && i + kLanes <= count; i += kLanes) {
    const int64_t first = std::min({offsets[i], offsets[i + kLanes - 1], room - kLanes});
    const Integers low_halves =
        hn::ConcatEven(kIntegers, LoadWords(words + 2 * i + kLanes), LoadWords(words + 2 * i));
    const Integers lanes = low_halves - hn::Set(kIntegers, int32_t(first));
    if (hn::AllTrue(kUnsigned, hn::Lt(hn::BitCast(kUnsigned, lanes), hn::Set(kUnsigned, kLanes)))) {
      Store(hn::TableLookupLanes(Load(from + first), hn::IndicesFromVec(kFloats, lanes)), to + i);
    } else {
      PTERUN_UNROLLED for (int lane = 0; lane < kLanes; ++lane) {
        to[i + lane] = from[offsets[i + lane]];
      }
    }
  }
  for (; i < count; ++i) to[i] = from[offsets[i]];
}
