// Included by loops.cc, inside the namespace and target of one instruction set.

// Among the 16 << kBits entries from `table` on. The low half of a byte picks within each 16.
template <int kBits, typename Bytes, typename Mask>
HWY_INLINE Bytes LookUpAmong(const uint8_t* table, Bytes low, const Mask (&high_bits)[4]) {
  if constexpr (kBits == 0) {
    return hn::TableLookupBytes(hn::LoadDup128(hn::DFromV<Bytes>(), table), low);
  } else {
    return hn::IfThenElse(high_bits[kBits - 1],
                          LookUpAmong<kBits - 1>(table + (8 << kBits), low, high_bits),
                          LookUpAmong<kBits - 1>(table, low, high_bits));
  }
}

// AVX-512 picks among 64 pairs of entries at once. Each pair of bytes takes a turn for each.
template <typename Bytes>
HWY_INLINE Bytes LookUpByPairs(const uint8_t* table, Bytes bytes) {
  const hn::Repartition<uint16_t, hn::DFromV<Bytes>> pairs;
  const auto part = [&](int i) PTERUN_INLINE_LAMBDA {
    return hn::BitCast(pairs, hn::LoadU(hn::DFromV<Bytes>(), table + i * sizeof(Bytes)));
  };
  const auto pick = [&](auto index) PTERUN_INLINE_LAMBDA {
    const auto lanes = hn::IndicesFromVec(pairs, hn::ShiftRight<1>(index) & hn::Set(pairs, 63));
    const auto pair = hn::IfThenElse(hn::TestBit(index, hn::Set(pairs, 0x80)),
                                     hn::TwoTablesLookupLanes(part(2), part(3), lanes),
                                     hn::TwoTablesLookupLanes(part(0), part(1), lanes));
    return hn::IfThenElse(hn::TestBit(index, hn::Set(pairs, 1)), hn::ShiftRight<8>(pair), pair);
  };
  const auto both = hn::BitCast(pairs, bytes);
  const auto low = pick(both) & hn::Set(pairs, 0xff);
  return hn::BitCast(hn::DFromV<Bytes>(), low | hn::ShiftLeft<8>(pick(hn::ShiftRight<8>(both))));
}

void LookUp(uint8_t* to, const uint8_t* from, int64_t count, const uint8_t* table) {
  constexpr hn::Repartition<uint8_t, Floats> kBytes;
  int64_t i = 0;
  if constexpr (kLanes == 16) {
    for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
      hn::StoreU(LookUpByPairs(table, hn::LoadU(kBytes, from + i)), kBytes, to + i);
    }
  }
  // SSE2 cannot shuffle bytes.
  for (; HWY_TARGET != HWY_SSE2 && i + 4 * kLanes <= count; i += 4 * kLanes) {
    const auto x = hn::LoadU(kBytes, from + i);
    const auto has = [&](uint8_t bit)
                         PTERUN_INLINE_LAMBDA { return hn::TestBit(x, hn::Set(kBytes, bit)); };
    const decltype(has(0)) high_bits[] = {has(0x10), has(0x20), has(0x40), has(0x80)};
    hn::StoreU(LookUpAmong<4>(table, hn::And(x, hn::Set(kBytes, 0xf)), high_bits), kBytes, to + i);
  }
  for (; i < count; ++i) to[i] = table[from[i]];
}

// The last vector overlaps the one before it.
template <int kWidth>
HWY_INLINE void CopyRow(float* to, const float* from, int64_t length) {
  const hn::CappedTag<float, kWidth> floats;
  const int64_t last = length - kWidth;
  for (int64_t i = 0; i < last; i += kWidth) {
    Forget(i);  // Or it becomes a call of memmove.
    hn::StoreU(hn::LoadU(floats, from + i), floats, to + i);
  }
  hn::StoreU(hn::LoadU(floats, from + last), floats, to + last);
}

// Short rows take narrower vectors.
template <int kWidth = kLanes>
void CopyRows(float* to, int64_t stride, const Lines& shared) {
  if constexpr (kWidth > 1) {
    if (shared.length < kWidth) return CopyRows<kWidth / 2>(to, stride, shared);
  }
  const Lines rows = shared;
  for (int64_t row = 0; row < rows.count; ++row, to += stride) {
    CopyRow<kWidth>(to, rows.data + row * rows.stride, rows.length);
  }
}

// What is left of the rows takes ever narrower vectors. A masked one would wait for the store of
// the row before, which it spans.
template <int kWidth = kLanes>
void AddToRows(float* to, int64_t stride, const Lines& shared) {
  const Lines rows = shared;
  const hn::CappedTag<float, kWidth> floats;
  const int64_t whole = rows.length / kWidth * kWidth;
  for (int64_t row = 0; whole > 0 && row < rows.count; ++row) {
    float* const sums = to + row * stride;
    const float* const from = rows.data + row * rows.stride;
    for (int64_t i = 0; i < (kWidth < kLanes ? kWidth : whole); i += kWidth) {
      hn::StoreU(hn::LoadU(floats, sums + i) + hn::LoadU(floats, from + i), floats, sums + i);
    }
  }
  if constexpr (kWidth > 1) {
    if (whole == rows.length) return;
    AddToRows<kWidth / 2>(to + whole, stride,
                          {rows.data + whole, rows.count, rows.length - whole, rows.stride});
  }
}

// The CPU cannot foresee which rows come next.
HWY_INLINE void PrefetchRow(const float* row, int64_t length) {
  for (int64_t i = 0; i < std::min<int64_t>(length, 128); i += 16) __builtin_prefetch(row + i);
}
constexpr int64_t kRowsAhead = 6;

template <int kWidth = kLanes>
void PickRows(float* to, const float* from, const int64_t* offsets, int64_t count, int64_t length) {
  if constexpr (kWidth > 1) {
    if (length < kWidth) return PickRows<kWidth / 2>(to, from, offsets, count, length);
  }
  for (int64_t row = 0; row < count; ++row, to += length) {
    if (row + kRowsAhead < count) PrefetchRow(from + offsets[row + kRowsAhead], length);
    CopyRow<kWidth>(to, from + offsets[row], length);
  }
}

void AddRowsAt(float* to, const int64_t* offsets, int64_t begin, int64_t end, const Lines& shared) {
  constexpr int64_t kAtOnce = 256;
  const Lines rows = shared;
  for (int64_t first = 0; first < rows.count; first += kAtOnce) {
    int64_t own[kAtOnce], count = 0;  // Listed without a branch, which would be unforeseeable.
    for (int64_t row = first; row < std::min(first + kAtOnce, rows.count); ++row) {
      own[count] = row;
      count += uint64_t(offsets[row] - begin) < uint64_t(end - begin);
    }
    for (int64_t i = 0; i < count; ++i) {
      if (i + kRowsAhead < count) {
        PrefetchRow(to + offsets[own[i + kRowsAhead]], rows.length);
        PrefetchRow(rows.data + own[i + kRowsAhead] * rows.stride, rows.length);
      }
      float* const sums = to + offsets[own[i]];
      const float* const from = rows.data + own[i] * rows.stride;
      ForEachBlock<1, kLanes>(
          rows.length, [&]<int>(int64_t at, int64_t lanes) PTERUN_INLINE_LAMBDA {
            Store(Load(sums + at, lanes) + Load(from + at, lanes), sums + at, lanes);
          });
    }
  }
}

void ScaleRows(float* to, int64_t stride, const Lines& shared, const Scaling& scaling) {
  const Lines rows = shared;
  const Vector min = Splat(scaling.min), max = Splat(scaling.max);
  const auto block = [&]<int kVectors>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
    Vector centres[kVectors], factors[kVectors], shifts[kVectors];
    PTERUN_EACH {
      centres[v] = LoadOr(0, scaling.centres, i + v * kLanes, count);
      factors[v] = LoadOr(1, scaling.factors, i + v * kLanes, count);
      shifts[v] = LoadOr(0, scaling.shifts, i + v * kLanes, count);
    }
    for (int64_t row = 0; row < rows.count; ++row) {
      const float* const from = rows.data + row * rows.stride + i;
      PTERUN_EACH {
        const Vector x = Load(from + v * kLanes, count) - centres[v];
        Store(Clamp(hn::MulAdd(x, factors[v], shifts[v]), min, max),
              to + row * stride + i + v * kLanes, count);
      }
    }
  };
  ForEachBlock<kRegisters / 8, kLanes>(rows.length, block);
}

void ScaleAlike(float* to, const float* from, int64_t count, const Scaling& scaling) {
  const Vector centre = Splat(*scaling.centres), factor = Splat(*scaling.factors);
  const Vector shift = Splat(*scaling.shifts), min = Splat(scaling.min), max = Splat(scaling.max);
  ForEachBlock<1, kLanes>(count, [&]<int>(int64_t i, int64_t lanes) PTERUN_INLINE_LAMBDA {
    const Vector x = Load(from + i, lanes) - centre;
    Store(Clamp(hn::MulAdd(x, factor, shift), min, max), to + i, lanes);
  });
}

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

// Between dense rows of a few elements, whole vectors of them, and as many long lines.
HWY_INLINE void SplitRows(float* to, int64_t stride, const Lines& rows) {
  for (int64_t row = 0; row < rows.count; row += kLanes) {
    const float* const from = rows.data + row * rows.length;
    Vector few[4];
    if (rows.length == 2) hn::LoadInterleaved2(kFloats, from, few[0], few[1]);
    if (rows.length == 3) hn::LoadInterleaved3(kFloats, from, few[0], few[1], few[2]);
    if (rows.length == 4) hn::LoadInterleaved4(kFloats, from, few[0], few[1], few[2], few[3]);
    for (int i = 0; i < rows.length; ++i) Store(few[i], to + i * stride + row);
  }
}

HWY_INLINE void JoinLines(float* to, const Lines& lines) {
  for (int64_t at = 0; at < lines.length; at += kLanes, to += lines.count * kLanes) {
    const auto line = [&](int i)
                          PTERUN_INLINE_LAMBDA { return Load(lines.data + i * lines.stride + at); };
    if (lines.count == 2) hn::StoreInterleaved2(line(0), line(1), kFloats, to);
    if (lines.count == 3) hn::StoreInterleaved3(line(0), line(1), line(2), kFloats, to);
    if (lines.count == 4) hn::StoreInterleaved4(line(0), line(1), line(2), line(3), kFloats, to);
  }
}

void Transpose(float* to, int64_t stride, const Lines& shared) {
  const Lines rows = shared;
  const auto is_few = [](int64_t count) { return count >= 2 && count <= 4; };
  if (is_few(rows.length) && rows.stride == rows.length && rows.count % kLanes == 0) {
    return SplitRows(to, stride, rows);
  }
  if (is_few(rows.count) && stride == rows.count && rows.length % kLanes == 0)
    return JoinLines(to, rows);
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

// Reads `span` elements, which are two vectors at most.
template <typename Picks>
HWY_INLINE Vector PickFromSpan(const float* from, int64_t span, Picks picks) {
  if (span <= kLanes) return hn::TableLookupLanes(Load(from, span), picks);
  return hn::TwoTablesLookupLanes(kFloats, Load(from), Load(from + kLanes, span - kLanes), picks);
}

// Takes several rows in each shuffle, if they are that short and close. Gives how many it has done.
HWY_INLINE int64_t GatherTinyRows(float* to, const Lines& rows, const int64_t* offsets) {
  if (rows.length > kLanes / 2 || rows.stride <= 0 || rows.count < 2 * kLanes) return 0;
  const auto [first, last] = std::ranges::minmax(std::span(offsets, rows.length));
  const int64_t together =
      std::min(kLanes / rows.length, (2 * kLanes - 1 - (last - first)) / rows.stride + 1);
  if (together < 2) return 0;
  const int64_t count = together * rows.length;
  const int64_t span = (together - 1) * rows.stride + last - first + 1;
  int32_t lanes[kLanes] = {};
  for (int64_t lane = 0; lane < count; ++lane) {
    lanes[lane] = int32_t(lane / rows.length * rows.stride + offsets[lane % rows.length] - first);
  }
  const auto picks = hn::SetTableIndices(kFloats, lanes);
  int64_t row = 0;
  for (; row + together <= rows.count; row += together) {
    Store(PickFromSpan(rows.data + row * rows.stride + first, span, picks), to + row * rows.length,
          count);
  }
  return row;
}

// A vector's worth of offsets that lie within two vectors takes one shuffle in each row.
void GatherRows(float* to, const Lines& shared, const int64_t* offsets, const int64_t* starts) {
  const int64_t done = starts ? 0 : GatherTinyRows(to, shared, offsets);
  const Lines rows{shared.data + done * shared.stride, shared.count - done, shared.length,
                   shared.stride};
  to += done * rows.length;
  const auto row_at = [&](int64_t row) PTERUN_INLINE_LAMBDA {
    return rows.data + row * rows.stride + (starts ? starts[row] : 0);
  };
  for (int64_t i = 0; i < rows.length; i += kLanes) {
    const int64_t count = std::min<int64_t>(rows.length - i, kLanes);
    const auto [first, last] = std::ranges::minmax(std::span(offsets + i, count));
    const int64_t span = last - first + 1;
    float* target = to + i;
    if (span > 2 * kLanes) {
      for (int64_t row = 0; row < rows.count; ++row) {
        const float* const source = row_at(row);
        PTERUN_UNROLLED for (int lane = 0; lane < count; ++lane) {
          target[row * rows.length + lane] = source[offsets[i + lane]];
        }
      }
      continue;
    }
    int32_t lanes[kLanes] = {};
    for (int64_t lane = 0; lane < count; ++lane) lanes[lane] = int32_t(offsets[i + lane] - first);
    const auto picks = hn::SetTableIndices(kFloats, lanes);
    const auto each_row = [&](int64_t stored, const auto& pick) PTERUN_INLINE_LAMBDA {
      for (int64_t row = 0; row < rows.count; ++row) {
        Store(pick(row_at(row) + first), target + row * rows.length, stored);
      }
    };
    if (span == kLanes && count == kLanes) {
      each_row(kLanes, [&](const float* from) PTERUN_INLINE_LAMBDA {
        return hn::TableLookupLanes(Load(from), picks);
      });
    } else {
      each_row(count, [&](const float* from)
                          PTERUN_INLINE_LAMBDA { return PickFromSpan(from, span, picks); });
    }
  }
}
