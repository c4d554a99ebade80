// Included by kernels.cc, inside the namespace and target of one instruction set.
//
// Tiles on integer weights. Beyond what gemm-inl.h asks, a kind has:
//   kInputOffset   how much higher its sums take each input to be
//   kWeightUnit    what a weight of 1 in its sums is worth

// int4 weights count as the high half of a byte, which keeps their sign.
template <typename Dot, int kBits>
struct Int8Tile {
  using Sum = Integers;
  static constexpr Operands kOperands = kBits == 8 ? Operands::kInt8 : Operands::kInt8ByInt4;
  static constexpr int kSums = kBits == 8 ? kRegisters * 3 / 4 : kRegisters / 2;
  static constexpr int kMostRows = kBits == 8 ? kMaxTileRows : kFewTileRows;
  static constexpr int kInputOffset = Dot::kInputOffset;
  static constexpr float kWeightUnit = kBits == 8 ? 1 : 0x1p-4f;

  template <int kVectors, int kRows>
  static HWY_INLINE void Step(Sum (&sums)[kVectors][kRows], const Word* const* a, int64_t k,
                              const Word* b) {
    if constexpr (kRows == 1) PrefetchAhead<kVectors>(b);
    PTERUN_UNROLLED for (int half = 0; half < 8 / kBits; ++half) {
      typename Dot::Operand weights[kVectors];
      PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
        Integers words = LoadWords(b + v * kLanes);
        if (kBits == 4 && half == 0) words = hn::ShiftLeft<4>(words);
        if (kBits == 4) words = hn::And(words, hn::Set(kIntegers, int32_t(0xf0f0f0f0)));
        weights[v] = Dot::Weights(words);
      }
      PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
        const auto input = Dot::Input(SplatWord(a[row] + k * (8 / kBits) + half));
        PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v)
            Dot::Add(sums[v][row], input, weights[v]);
      }
    }
  }
};

// For a CPU without dot products of bytes. A step of its packed rows is the even bytes of a word as
// 16-bit numbers, and then the odd ones. That leaves registers for as many sums as float32 has.
struct PackedInt8Tile : Int8Tile<PortableInt8, 8> {
  template <int kWords>
  static HWY_INLINE void PackWords(Word* to, const Word* from) {
    const hn::CappedTag<uint32_t, kWords> words;
    const hn::Repartition<int16_t, decltype(words)> halves;
    const hn::Repartition<uint8_t, decltype(words)> bytes;
    const auto x = hn::BitCast(halves, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(from)));
    hn::StoreInterleaved2(hn::BitCast(words, hn::ShiftRight<8>(hn::ShiftLeft<8>(x))),
                          hn::BitCast(words, hn::ShiftRight<8>(x)), words, to);
  }

  // A tap's last vector overlaps the one before it. Shallow taps take narrower vectors.
  template <int kWords>
  static HWY_INLINE void PackRowsBy(Word* to, int64_t stride, const GemmTile& tile, int64_t rows) {
    const int64_t taps = tile.taps, depth = tile.depth;
    if constexpr (kWords > 1) {
      if (depth < kWords) return PackRowsBy<kWords / 2>(to, stride, tile, rows);
    }
    const Word* const* a = tile.a;
    for (int64_t tap = 0; tap < taps; ++tap, a += kMaxTileRows, to += kPackedStepWords * depth) {
      for (int64_t i = 0; i < depth; i += kWords) {
        const int64_t at = std::min(i, depth - kWords);
        Word* row_to = to + kPackedStepWords * at;
        PTERUN_UNROLLED for (int row = 0; row < kMaxTileRows; ++row, row_to += stride) {
          if (row <= kFewTileRows || row < rows) PackWords<kWords>(row_to, a[row] + at);
        }
      }
    }
  }

  static void PackRows(Word* to, int64_t stride, const GemmTile& tile, int64_t rows) {
    PackRowsBy<kLanes>(to, stride, tile, rows);
  }

  template <int kVectors, int kRows>
  static HWY_INLINE void Step(Sum (&sums)[kVectors][kRows], const Word* const* a, int64_t k,
                              const Word* b) {
    if constexpr (kRows <= kFewTileRows) return Int8Tile::Step(sums, a, k, b);
    const PortableInt8::Halves halves;
    PTERUN_UNROLLED for (int is_odd = 0; is_odd < 2; ++is_odd) {
      hn::Vec<PortableInt8::Halves> weights[kVectors];
      PTERUN_EACH {
        const auto [even, odd] = PortableInt8::Weights(LoadWords(b + v * kLanes));
        weights[v] = is_odd ? odd : even;
      }
      PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
        const auto input = hn::BitCast(halves, SplatWord(a[row] + kPackedStepWords * k + is_odd));
        PTERUN_EACH PortableInt8::AddPairs(sums[v][row], input, weights[v]);
      }
      KeepOrder();
    }
  }
};

// Which of a word's numbers lies at this place, counted from its lowest bits.
template <int kBits>
constexpr int NumberAtPlace(int place) {
  return kBits == 8 ? place : place / 2 + place % 2 * 4;
}

// Widens each weight to float32 as it goes.
template <int kBits>
struct WideningTile {
  using Sum = Vector;
  static constexpr Operands kOperands =
      kBits == 8 ? Operands::kFloat32ByInt8 : Operands::kFloat32ByInt4;
  static constexpr int kSums = kRegisters / 2;
  static constexpr int kMostRows = kMaxTileRows;
  static constexpr int kInputOffset = 0;
  static constexpr float kWeightUnit = 1;

  template <int kVectors, int kRows>
  static HWY_INLINE void Step(Sum (&sums)[kVectors][kRows], const Word* const* a, int64_t k,
                              const Word* b) {
    constexpr int kPerWord = 32 / kBits;
    if constexpr (kRows == 1) PrefetchAhead<kVectors>(b);
    Integers words[kVectors];
    PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) words[v] = LoadWords(b + v * kLanes);
    for (int place = kPerWord - 1; place >= 0; --place) {
      const int64_t at = k * kPerWord + NumberAtPlace<kBits>(place);
      Vector weights[kVectors];
      PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
        weights[v] = hn::ConvertTo(kFloats, hn::ShiftRight<32 - kBits>(words[v]));
        words[v] = hn::ShiftLeft<kBits>(words[v]);
      }
      PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
        const Vector input = Splat(reinterpret_cast<const float*>(a[row])[at]);
        PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
          sums[v][row] = hn::MulAdd(input, weights[v], sums[v][row]);
        }
      }
    }
  }
};

HWY_INLINE Vector AsFloats(Vector sums) { return sums; }
HWY_INLINE Vector AsFloats(Integers sums) { return hn::ConvertTo(kFloats, sums); }

HWY_INLINE Vector LoadScales(const void* scales, bool are_bfloat16, int64_t at) {
  if (!are_bfloat16) return Load(static_cast<const float*>(scales) + at);
  const auto* from = static_cast<const hwy::bfloat16_t*>(scales) + at;
  return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<hwy::bfloat16_t, Floats>(), from));
}
HWY_INLINE Vector LoadScales(const TileScales& scales, int64_t at) {
  return LoadScales(scales.blocks, scales.is_bfloat16, at);
}

// Takes the scaled sums, as [vectors, rows].
HWY_NOINLINE void FinishQuantizedTile(const GemmTile& shared, const Vector* sums, int rows,
                                      float input_offset) {
  const GemmTile tile = shared;  // The compiler cannot tell that stores leave the original alone.
  const TileScales& scales = tile.scales;
  const Vector min = Splat(tile.min), max = Splat(tile.max), zero = hn::Zero(kFloats);
  for (int64_t column = 0; column < tile.columns; column += kLanes) {
    const int64_t count = tile.columns - column;
    const Vector totals =
        tile.is_first ? Load(scales.totals + column) * Splat(scales.factor) : zero;
    const Vector bias = tile.is_first && tile.bias ? Load(tile.bias + column, count) : zero;
    const Vector start = hn::NegMulAdd(Splat(scales.zero_point + input_offset), totals, bias);
    for (int row = 0; row < rows; ++row) {
      const int64_t at = row * tile.c_stride + column;
      Vector sum = *sums++;
      if (scales.row_scales) {
        sum = hn::NegMulAdd(Splat(scales.row_zero_points[row] + input_offset), totals, sum);
        sum = hn::MulAdd(sum, Splat(scales.row_scales[row]), bias);
      } else {
        sum += start;
      }
      if (!tile.is_first) sum += Load(tile.c + at, count);
      if (tile.is_last && tile.residual) sum += Load(tile.residual + at, count);
      if (tile.is_last) sum = Clamp(sum, min, max);
      if (tile.is_last && tile.rounded) {
        Store(sum, tile.rounded + row * tile.rounded_stride + column, count);
      } else {
        Store(sum, tile.c + at, count);
      }
    }
  }
}

// Whether PutRounded() takes a last vector that has fewer columns than lanes.
constexpr bool kRoundsParts = kLanes >= 8;

// The usual end of a tile from int8 to int8, in registers. A shallow one is little else.
HWY_INLINE bool IsRoundedAtOnce(const GemmTile& tile, int vectors) {
  return tile.rounded && tile.is_first && tile.is_last && tile.scales.block_depth >= tile.depth &&
         tile.bias && (kRoundsParts || tile.columns == vectors * kLanes);
}

using Bytes = hn::Repartition<int8_t, Floats>;
constexpr Bytes kBytes;
constexpr hn::Repartition<int16_t, Floats> kHalves;

// The upper bound keeps the conversion from overflowing. The lower one can wait for the bytes.
HWY_INLINE Integers NearestAtMost(Vector value, Vector max) {
#if HWY_ARCH_X86
  return hn::NearestIntInRange(kIntegers, AtMost(value, max));
#else
  return hn::NearestInt(AtMost(value, max));
#endif
}
HWY_INLINE hn::Vec<Bytes> LowestByte(float min, float max) {
  return hn::Set(kBytes, int8_t(hn::GetLane(NearestAtMost(Splat(min), Splat(max)))));
}

// Of one vector of such a tile's columns.
class Rounding {
 public:
  HWY_INLINE Rounding(const GemmTile& tile, int64_t column, bool is_last, int input_offset)
      : count_(kRoundsParts && is_last ? tile.columns - column : kLanes),
        to_(tile.rounded + column),
        stride_(tile.rounded_stride),
        min_(Splat(tile.min)),
        max_(Splat(tile.max)),
        scales_(LoadScales(tile.scales, column) * Splat(tile.scales.factor)),
        start_(hn::NegMulAdd(Splat(tile.scales.zero_point + float(input_offset)),
                             Load(tile.scales.totals + column) * Splat(tile.scales.factor),
                             Load(tile.bias + column, count_))) {}

  HWY_INLINE void Put(Integers sums, int row) const {
    Store(Clamp(hn::MulAdd(AsFloats(sums), scales_, start_), min_, max_), to_ + row * stride_,
          count_);
  }

  HWY_INLINE Integers Nearest(Integers sums) const {
    return NearestAtMost(hn::MulAdd(AsFloats(sums), scales_, start_), max_);
  }

 private:
  const int64_t count_;
  int8_t* const to_;
  const int64_t stride_;
  const Vector min_, max_, scales_, start_;
};

// Narrowing four vectors leaves a word of each in every 16 bytes. This is where the first `words`
// words of each then lie, one vector after another.
HWY_INLINE auto NarrowedOrder(int64_t words) {
  static constexpr auto kPlaces = [] {
    std::array<std::array<int32_t, kLanes>, kLanes / 4> places{};
    for (int count = 1; count <= kLanes / 4; ++count) {
      for (int i = 0; i < 4 * count; ++i) places[count - 1][i] = i % count * 4 + i / count;
    }
    return places;
  }();
  return hn::SetTableIndices(kIntegers, kPlaces[words - 1].data());
}

HWY_INLINE hn::Vec<Bytes> Narrow(Integers a, Integers b, Integers c, Integers d,
                                 hn::Vec<Bytes> min) {
  const auto low = hn::ReorderDemote2To(kHalves, a, b), high = hn::ReorderDemote2To(kHalves, c, d);
  return hn::Max(hn::ReorderDemote2To(kBytes, low, high), min);
}

// Leaves the first `count` bytes of each of four narrowed vectors, one vector after another.
HWY_INLINE hn::Vec<Bytes> WithoutGaps(hn::Vec<Bytes> narrowed, int64_t count) {
  static constexpr auto kPlaces = [] {
    std::array<std::array<int8_t, 4 * kLanes>, kLanes> places{};
    for (int count = 1; count <= kLanes; ++count) {
      for (int i = 0; i < 4 * count; ++i) {
        places[count - 1][i] = int8_t(i % count / 4 * 16 + i / count * 4 + i % count % 4);
      }
    }
    return places;
  }();
  return hn::TableLookupLanes(narrowed, hn::SetTableIndices(kBytes, kPlaces[count - 1].data()));
}

// For 8 lanes. Two rows of two vectors, or four rows of one, are narrowed together.
template <int kVectors, int kRows>
HWY_INLINE void PutNarrowRows(const GemmTile& tile, Integers (&sums)[kVectors][kRows],
                              int input_offset) {
  constexpr int kAtOnce = 4 / kVectors, kWidth = kVectors * kLanes;
  constexpr hn::FixedTag<int8_t, kWidth> kRow;
  int8_t* const to = tile.rounded;
  const int64_t stride = tile.rounded_stride, columns = tile.columns;
  PTERUN_EACH {
    const Rounding rounding(tile, v * kLanes, v + 1 == kVectors, input_offset);
    PTERUN_UNROLLED for (Integers& sum : sums[v]) sum = rounding.Nearest(sum);
  }
  const auto min = LowestByte(tile.min, tile.max);
  const auto order = NarrowedOrder(kLanes / 4);
  alignas(32) int8_t narrowed[kRows + kAtOnce][kWidth];
  PTERUN_UNROLLED for (int row = 0; row < kRows; row += kAtOnce) {
    const auto at = [&](int i) PTERUN_INLINE_LAMBDA {
      return sums[i % kVectors][std::min(row + i / kVectors, kRows - 1)];
    };
    const auto words = hn::BitCast(kIntegers, Narrow(at(0), at(1), at(2), at(3), min));
    hn::Store(hn::BitCast(kBytes, hn::TableLookupLanes(words, order)), kBytes, narrowed[row]);
  }
  if (HWY_LIKELY(columns == kWidth)) {
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
      hn::StoreU(hn::Load(kRow, narrowed[row]), kRow, to + row * stride);
    }
  } else {
    for (int row = 0; row < kRows; ++row) {
      StorePart(hn::Load(kRow, narrowed[row]), kRow, to + row * stride, columns);
    }
  }
}

template <int kVectors, int kRows>
HWY_INLINE void PutRounded(const GemmTile& tile, Integers (&sums)[kVectors][kRows],
                           int input_offset) {
  if constexpr (kLanes == 8) return PutNarrowRows(tile, sums, input_offset);
  int8_t* const to = tile.rounded;
  const int64_t stride = tile.rounded_stride, columns = tile.columns;
  // Four vectors are stored as one, if they are a row or four rows with no gaps.
  constexpr bool kByRows = kVectors >= (kLanes == 16 ? 2 : 4);
  const bool by_fours = kVectors == 1 && kLanes == 16 && stride == columns;
  PTERUN_EACH {
    const Rounding rounding(tile, v * kLanes, v + 1 == kVectors, input_offset);
    if (kByRows || by_fours) {
      PTERUN_UNROLLED for (Integers& sum : sums[v]) sum = rounding.Nearest(sum);
    } else {
      PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) rounding.Put(sums[v][row], row);
    }
  }
  if (!kByRows && !by_fours) return;
  const auto min = LowestByte(tile.min, tile.max);
  const auto order = NarrowedOrder(kByRows ? kLanes / 4 : (columns + 3) / 4);
  PTERUN_UNROLLED for (int row = 0; row < kRows; row += kByRows ? 1 : 4) {
    const auto at = [&](int i) PTERUN_INLINE_LAMBDA {
      return kByRows ? sums[i % kVectors][row] : sums[0][std::min(row + i, kRows - 1)];
    };
    const auto narrowed = Narrow(at(0), at(1), at(2), at(3), min);
    const auto bytes =
        kByRows || columns % 4 == 0
            ? hn::BitCast(kBytes, hn::TableLookupLanes(hn::BitCast(kIntegers, narrowed), order))
            : WithoutGaps(narrowed, columns);
    const int64_t count = kByRows ? columns : std::min(4, kRows - row) * columns;
    hn::StoreN(bytes, kBytes, to + row * stride, kLanes == 16 ? count : 4 * kLanes);
  }
}

template <int kVectors>
HWY_INLINE int64_t PanelWidth(const GemmTile& tile) {
  return kVectors == 1 && tile.panel_width ? tile.panel_width : kVectors * kLanes;
}

// Apart from the other ends, or GCC writes all the sums to memory after each tap.
template <typename Kind, int kVectors, int kRows>
HWY_NOINLINE void MultiplyRoundedTile(const GemmTile& tile) {
  Integers sums[kVectors][kRows];
  Stream stream{tile.b, PanelWidth<kVectors>(tile), tile.prefetch, tile.prefetch_step};
  SumSteps<Kind>(sums, tile, stream, 0, tile.depth);
  PutRounded(tile, sums, Kind::kInputOffset);
}

template <typename Kind, int kVectors, int kRows>
HWY_NOINLINE void MultiplyScaledTile(const GemmTile& tile) {
  Vector scaled[kVectors * kRows];
  const int64_t width = PanelWidth<kVectors>(tile);
  Stream stream{tile.b, width, tile.prefetch, tile.prefetch_step};
  const Vector unit = Splat(Kind::kWeightUnit * tile.scales.factor);
  const int64_t depth = tile.depth, block_depth = tile.scales.block_depth;
  for (int64_t k = 0, at = 0; k < depth; k += block_depth, at += width) {
    typename Kind::Sum sums[kVectors][kRows];
    SumSteps<Kind>(sums, tile, stream, k, std::min(k + block_depth, depth));
    const auto scale = [&](bool is_first) PTERUN_INLINE_LAMBDA {
      PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Vector scales = LoadScales(tile.scales, at + v * kLanes) * unit;
        PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
          Vector& total = scaled[v * kRows + row];
          const Vector sum = AsFloats(sums[v][row]);
          total = is_first ? sum * scales : hn::MulAdd(sum, scales, total);
        }
      }
    };
    k == 0 ? scale(true) : scale(false);
  }
  FinishQuantizedTile(tile, scaled, kRows, Kind::kInputOffset);
}

template <typename Kind, int kVectors, int kRows>
void MultiplyQuantizedTile(const GemmTile& tile) {
  if constexpr (Kind::kOperands == Operands::kInt8) {
    if (IsRoundedAtOnce(tile, kVectors)) return MultiplyRoundedTile<Kind, kVectors, kRows>(tile);
  }
  MultiplyScaledTile<Kind, kVectors, kRows>(tile);
}

template <typename Dot>
void MultiplyInt8Columns(const GemmTile& tile, int rows) {
  const int64_t taps = tile.taps, depth = tile.depth;
  const auto load = [](const Word* from, int64_t count) PTERUN_INLINE_LAMBDA {
    const auto* const bytes = reinterpret_cast<const uint8_t*>(from);
    if (count >= kLanes) return LoadWords(from);
    return hn::BitCast(kIntegers,
                       hn::LoadN(hn::Repartition<uint8_t, Floats>(), bytes, count * sizeof(Word)));
  };
  Integers totals[kMaxTileRows];
  PTERUN_UNROLLED for (Integers& total : totals) total = hn::Zero(kIntegers);
  const Word* b = tile.b;
  for (int32_t column = 0; column < tile.columns; ++column) {
    Integers sums[kMaxTileRows];
    PTERUN_UNROLLED for (Integers& sum : sums) sum = hn::Zero(kIntegers);
    for (int64_t tap = 0; tap < taps; ++tap, b += depth) {
      const Word* a[kMaxTileRows];  // A short tile repeats its first row.
      PTERUN_UNROLLED for (int row = 0; row < kMaxTileRows; ++row) {
        a[row] = tile.a[tap * kMaxTileRows + (row < rows ? row : 0)];
      }
      const auto add = [&](int64_t k, int64_t count) PTERUN_INLINE_LAMBDA {
        const auto weights = Dot::Weights(load(b + k, count));
        PTERUN_UNROLLED for (int row = 0; row < kMaxTileRows; ++row) {
          Dot::Add(sums[row], Dot::Input(load(a[row] + k, count)), weights);
        }
      };
      int64_t k = 0;
      for (; k + kLanes <= depth; k += kLanes) add(k, kLanes);
      if (k < depth) add(k, depth - k);
    }
    const auto lane = hn::Eq(hn::Iota(kIntegers, 0), hn::Set(kIntegers, column));
    PTERUN_UNROLLED for (int row = 0; row < kMaxTileRows; ++row) {
      totals[row] = hn::IfThenElse(lane, hn::SumOfLanes(kIntegers, sums[row]), totals[row]);
    }
  }
  const Vector scales = LoadScales(tile.scales, 0) * Splat(tile.scales.factor);
  Vector scaled[kMaxTileRows];
  PTERUN_UNROLLED for (int row = 0; row < kMaxTileRows; ++row) {
    scaled[row] = AsFloats(totals[row]) * scales;
  }
  FinishQuantizedTile(tile, scaled, rows, Dot::kInputOffset);
}
