// Included by kernels.cc, inside the namespace and target of one instruction set.
//
// A kind of int4 dot product has:
//   Sum, kSums, kMostRunGroups, kInputOffset, kWeightUnit
//   Split(words, first, second)   the bytes of a step's first four weights, and of its last four
//   Multiply(input, weights), Add(sum, input, weights), Widen(sum)

using Bytes = hn::Repartition<int8_t, Floats>;
using Halves = hn::Repartition<int16_t, Floats>;

// Weights this small let 16 bits hold half a group's sum: 16 * 255 * 8 < 2^15.
struct PairwiseInt4 {
  using Sum = hn::Vec<Halves>;
  static constexpr int kSums = kRegisters * 3 / 4;
  static constexpr int64_t kMostRunGroups = 1;
  static constexpr int kInputOffset = 128;
  static constexpr float kWeightUnit = 1;

  // From the low half of each byte.
  static HWY_INLINE Integers WithSigns(Integers words) {
    const Bytes bytes;
    const auto low = hn::And(hn::BitCast(bytes, words), hn::Set(bytes, 15));
    if constexpr (HWY_TARGET == HWY_SSE2) {
      return hn::BitCast(kIntegers, hn::Xor(low, hn::Set(bytes, 8)) - hn::Set(bytes, 8));
    }
    const auto table =
        hn::Dup128VecFromValues(bytes, 0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1);
    return hn::BitCast(kIntegers, hn::TableLookupBytes(table, low));
  }
  static HWY_INLINE void Split(Integers words, Integers& first, Integers& second) {
    first = WithSigns(words);
    second = WithSigns(hn::ShiftRight<4>(words));
  }
  static HWY_INLINE Sum Multiply(Integers input, Integers weights) {
    return hn::SatWidenMulPairwiseAdd(Halves(), hn::BitCast(hn::RebindToUnsigned<Bytes>(), input),
                                      hn::BitCast(Bytes(), weights));
  }
  static HWY_INLINE void Add(Sum& sum, Integers input, Integers weights) {
    sum += Multiply(input, weights);
    Pin(sum.raw);
  }
  static HWY_INLINE Integers Widen(Sum sum) {
    return hn::WidenMulPairwiseAdd(kIntegers, sum, hn::Set(Halves(), 1));
  }
};

#if PTERUN_HAS_INT8
// A weight counts as the high half of a byte, which keeps its sign.
struct NativeInt4 {
  using Sum = Integers;
  static constexpr int kSums = kRegisters * 3 / 4;
  static constexpr int64_t kMostRunGroups = 16;
  static constexpr int kInputOffset = NativeInt8::kInputOffset;
  static constexpr float kWeightUnit = 0x1p-4f;

  static HWY_INLINE void Split(Integers words, Integers& first, Integers& second) {
    const Integers high_halves = hn::Set(kIntegers, int32_t(0xf0f0f0f0));
    first = hn::And(hn::ShiftLeft<4>(words), high_halves);
    second = hn::And(words, high_halves);
  }
  static HWY_INLINE Sum Multiply(Integers input, Integers weights) {
    Sum sum = hn::Zero(kIntegers);
    Add(sum, input, weights);
    return sum;
  }
  static HWY_INLINE void Add(Sum& sum, Integers input, Integers weights) {
    NativeInt8::Add(sum, input, weights);
  }
  static HWY_INLINE Integers Widen(Sum sum) { return sum; }
};
#endif

template <typename Dot>
void ExpandInt4(Word* to, float* scales, const PanelPart& shared, int64_t run_groups) {
  const PanelPart part = shared;
  const int64_t end = part.first_step + part.steps, width = part.width;
  for (int64_t step = part.first_step; step < end; ++step, to += 2 * width) {
    for (int64_t i = 0; i < width; i += kLanes) {
      Integers first, second;
      Dot::Split(LoadWords(part.words + step * part.panel_width + i), first, second);
      Store(hn::BitCast(kFloats, first), reinterpret_cast<float*>(to + i));
      Store(hn::BitCast(kFloats, second), reinterpret_cast<float*>(to + width + i));
    }
  }
  for (int64_t step = part.first_step; step < end; step += run_groups * kGroupSteps) {
    const int64_t first = step / part.block_steps * part.panel_width;
    for (int64_t i = 0; i < width; i += kLanes, scales += kLanes) {
      Store(LoadScales(part.scales, part.scales_are_bfloat16, first + i) * Splat(Dot::kWeightUnit),
            scales);
    }
  }
}

template <typename Dot, int kVectors, int kRows>
void MultiplyInt4Tile(const Int4Tile& shared) {
  constexpr int kGroupWords = 2 * kGroupSteps;
  Int4Tile tile = shared;
  const Word* a[kRows];
  PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
    a[row] = reinterpret_cast<const Word*>(tile.a + row * tile.a_stride);
  }
  typename Dot::Sum sums[kVectors][kRows];
  int64_t k = 0;
  const auto add_group = [&](bool starts_run) PTERUN_INLINE_LAMBDA {
    PTERUN_UNROLLED for (int word = 0; word < kGroupWords; ++word, tile.b += kVectors * kLanes) {
      Integers weights[kVectors];
      PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
        weights[v] = LoadWords(tile.b + v * kLanes);
        Pin(weights[v].raw);
      }
      PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
        const Integers input = SplatWord(a[row] + k + word);
        PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
          if (starts_run && word == 0) {
            sums[v][row] = Dot::Multiply(input, weights[v]);
          } else {
            Dot::Add(sums[v][row], input, weights[v]);
          }
        }
      }
    }
    k += kGroupWords;
  };
  for (; tile.runs > 0; --tile.runs) {
    for (int64_t line = 0; line < tile.prefetch_lines; ++line, tile.prefetch += kCacheLine) {
      __builtin_prefetch(tile.prefetch, 0, 2);
    }
    add_group(true);
    for (int64_t group = 1; Dot::kMostRunGroups > 1 && group < tile.run_groups; ++group) {
      add_group(false);
    }
    PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v, tile.scales += kLanes) {
      const Vector scales = Load(tile.scales);
      PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
        Pin(sums[v][row].raw);
        float* const total = tile.sums + row * kMaxPanelWidth + v * kLanes;
        Store(hn::MulAdd(AsFloats(Dot::Widen(sums[v][row])), scales, Load(total)), total);
      }
    }
  }
}

template <typename Dot, int kVectors>
void MultiplyInt4Row(float* result, const int8_t* row, const PanelPart& shared,
                     int64_t run_groups) {
  constexpr int64_t kBlocksAhead = 4;
  const PanelPart part = shared;
  const int64_t width = part.panel_width, scale_bytes = part.scales_are_bfloat16 ? 2 : 4;
  const Word *a = reinterpret_cast<const Word*>(row), *b = part.words;
  const char* scales = static_cast<const char*>(part.scales);
  Vector totals[kVectors];
  PTERUN_UNROLLED for (Vector& total : totals) total = Splat(0);
  const int64_t run_steps = run_groups * kGroupSteps;
  for (int64_t step = 0, block_end = part.block_steps; step < part.steps;) {
    // Two chains for each vector, or the CPU would wait on them.
    typename Dot::Sum sums[kVectors][2];
    const auto add_group = [&](bool starts_run) PTERUN_INLINE_LAMBDA {
      PTERUN_UNROLLED for (int i = 0; i < kGroupSteps; ++i, a += 2, b += width) {
        PrefetchAhead<kVectors>(b);
        const Integers inputs[] = {SplatWord(a), SplatWord(a + 1)};
        PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
          Integers weights[2];
          Dot::Split(LoadWords(b + v * kLanes), weights[0], weights[1]);
          PTERUN_UNROLLED for (int half = 0; half < 2; ++half) {
            if (starts_run && i == 0) {
              sums[v][half] = Dot::Multiply(inputs[half], weights[half]);
            } else {
              Dot::Add(sums[v][half], inputs[half], weights[half]);
            }
          }
        }
      }
    };
    add_group(true);
    for (int64_t group = 1; Dot::kMostRunGroups > 1 && group < run_groups; ++group) {
      add_group(false);
    }
    PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
      __builtin_prefetch(scales + (kBlocksAhead * kMaxPanelWidth + v * kLanes) * scale_bytes);
      totals[v] = hn::MulAdd(AsFloats(Dot::Widen(sums[v][0] + sums[v][1])),
                             LoadScales(scales, part.scales_are_bfloat16, v * kLanes), totals[v]);
    }
    step += run_steps;
    if (step == block_end) {
      block_end += part.block_steps;
      scales += width * scale_bytes;
    }
  }
  PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
    Store(totals[v] * Splat(Dot::kWeightUnit), result + v * kLanes);
  }
}

template <typename Dot, int kShape = 0>
constexpr ExpandingKernels::Int4 ListInt4Kernels(ExpandingKernels::Int4 kernels = {}) {
  // Taller tiles of fewer vectors would gain little, and each costs much code.
  constexpr int kTallest = Dot::kSums / kTileVectors;
  constexpr int kVectors = kShape / kTallest + 1, kRows = kShape % kTallest + 1;
  if constexpr (kVectors > kTileVectors) {
    kernels.input_offset = Dot::kInputOffset;
    kernels.most_run_groups = Dot::kMostRunGroups;
    kernels.expand = ExpandInt4<Dot>;
    return kernels;
  } else {
    kernels.rows[kVectors - 1] = kRows;
    kernels.multiply[kVectors - 1][kRows - 1] = MultiplyInt4Tile<Dot, kVectors, kRows>;
    kernels.multiply_row[kVectors - 1] = MultiplyInt4Row<Dot, kVectors>;
    return ListInt4Kernels<Dot, kShape + 1>(kernels);
  }
}
