// Included by kernels.cc, inside the namespace and target of one instruction set.
//
// Products on Intel's matrix registers, each of 16 rows of 16 words. A panel of weights is what
// they want as it lies. The rows of A are packed here, since they must be evenly apart.
//
// Registers 0 to 3 hold sums, 4 and 5 inputs, and 6 and 7 weights.

constexpr int kSide = 16;
constexpr int kStackRows = kMaxStackedTiles * kMaxTileRows;
// So many steps of the packed rows stay in the L1 cache.
constexpr int64_t kStackSteps = 192;
constexpr int64_t kPackedStride = kStackSteps + kSide;
static_assert(kSide == kLanes && kStackRows == 2 * kSide);

struct alignas(64) MatrixShapes {
  uint8_t palette[16] = {1};
  uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};
constexpr MatrixShapes kMatrixShapes;

template <int kRegister>
HWY_INLINE void LoadMatrix(const Word* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" ::"r"(from), "r"(stride), "i"(kRegister) : "memory");
}
template <int kRegister>
HWY_INLINE void StoreMatrix(Word* to) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" ::"r"(to), "r"(int64_t{kSide}), "i"(kRegister)
               : "memory");
}

// Both give the same sums as the kind of tile that they stand in for, but for bfloat16's rounding.
struct Int8Matrices {
  static HWY_INLINE Integers Input(Integers words) { return NativeInt8::Input(words); }

  template <int kSums, int kInputs, int kWeights>
  static HWY_INLINE void Add() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kInputs), "i"(kWeights));
  }

  // The vectors of sums lie kStackRows apart.
  static HWY_INLINE void Finish(const GemmTile& tile, const Integers* sums, int vectors, int rows) {
    if (IsRoundedAtOnce(tile, vectors)) {
      for (int v = 0; v < vectors; ++v) {
        const Rounding rounding(tile, v * kLanes, v + 1 == vectors, NativeInt8::kInputOffset);
        for (int row = 0; row < rows; ++row) rounding.Put(sums[v * kStackRows + row], row);
      }
      return;
    }
    Vector scaled[kTileVectors * kMaxTileRows];
    for (int v = 0; v < vectors; ++v) {
      const Vector scales = LoadScales(tile.scales, v * kLanes) * Splat(tile.scales.factor);
      for (int row = 0; row < rows; ++row) {
        scaled[v * rows + row] = AsFloats(sums[v * kStackRows + row]) * scales;
      }
    }
    FinishQuantizedTile(tile, scaled, rows, NativeInt8::kInputOffset);
  }
};

struct Bfloat16Matrices {
  static HWY_INLINE Integers Input(Integers words) { return words; }

  template <int kSums, int kInputs, int kWeights>
  static HWY_INLINE void Add() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kInputs),
                 "i"(kWeights));
  }

  static HWY_INLINE void Finish(const GemmTile& tile, const Integers* sums, int vectors, int rows) {
    for (int v = 0; v < vectors; ++v) {
      FinishPartialColumn(tile, reinterpret_cast<const float*>(sums + v * kStackRows), rows,
                          v * kLanes);
    }
  }
};

// Steps `begin` to `end` of each row, counted through its taps, and then a vector of zeros.
template <typename Kind>
HWY_INLINE void PackRows(float* to, const GemmTile& tile, int rows, int64_t begin, int64_t end) {
  for (int64_t tap = begin / tile.depth, at = begin; at < end; ++tap) {
    const int64_t skipped = at - tap * tile.depth, count = std::min(tile.depth - skipped, end - at);
    for (int row = 0; row < rows; ++row) {
      const auto* const from = reinterpret_cast<const float*>(tile.a[tap * kMaxTileRows + row]);
      for (int64_t i = 0; i < count; i += kLanes) {
        const Integers words = hn::BitCast(kIntegers, Load(from + skipped + i, count - i));
        Store(hn::BitCast(kFloats, Kind::Input(words)), to + row * kPackedStride + at - begin + i);
      }
    }
    at += count;
  }
  for (int row = 0; row < rows; ++row) Store(Splat(0), to + row * kPackedStride + end - begin);
}

// Some steps of a stack, as its registers read them.
struct StackPart {
  const Word* a;
  const Word* b;
  const Word* last_b;  // The steps that do not fill a register, and then zeros.
  int64_t width;
  int64_t steps;
  bool is_first;
};

// kDown registers of rows by kAcross of columns.
template <typename Kind, int kDown, int kAcross>
HWY_INLINE void AddBlock(Word* sums, const StackPart& part, int64_t column) {
  const auto for_each_sum = [&](const auto& visit) PTERUN_INLINE_LAMBDA {
    visit.template operator()<0>(sums);
    if constexpr (kAcross > 1) visit.template operator()<1>(sums + kStackRows * kSide);
    if constexpr (kDown > 1) visit.template operator()<2>(sums + kSide * kSide);
    if constexpr (kDown > 1 && kAcross > 1) {
      visit.template operator()<3>(sums + (kStackRows + kSide) * kSide);
    }
  };
  for_each_sum([&]<int kRegister>(Word* so_far) PTERUN_INLINE_LAMBDA {
    if (!part.is_first) return LoadMatrix<kRegister>(so_far, kSide);
    asm volatile("tilezero %%tmm%c0" ::"i"(kRegister));
  });
  for (int64_t k = 0; k < part.steps; k += kSide) {
    const Word* const b =
        column + (k + kSide <= part.steps ? part.b + k * part.width : part.last_b);
    LoadMatrix<4>(part.a + k, kPackedStride);
    LoadMatrix<6>(b, part.width);
    Kind::template Add<0, 4, 6>();
    if constexpr (kAcross > 1) {
      LoadMatrix<7>(b + kSide, part.width);
      Kind::template Add<1, 4, 7>();
    }
    if constexpr (kDown > 1) {
      LoadMatrix<5>(part.a + kSide * kPackedStride + k, kPackedStride);
      Kind::template Add<2, 5, 6>();
      if constexpr (kAcross > 1) Kind::template Add<3, 5, 7>();
    }
  }
  for_each_sum([&]<int kRegister>(Word* to) PTERUN_INLINE_LAMBDA { StoreMatrix<kRegister>(to); });
}

template <typename Kind, int kDown>
HWY_INLINE void AddPart(Word* sums, const StackPart& part) {
  int64_t column = 0;
  for (; column + 2 * kSide <= part.width; column += 2 * kSide) {
    AddBlock<Kind, kDown, 2>(sums + column * kStackRows, part, column);
  }
  if (column < part.width) AddBlock<Kind, kDown, 1>(sums + column * kStackRows, part, column);
}

// Rows of a register past the stack's last hold anything, and so do their sums, which nobody reads.
template <typename Kind>
void MultiplyStack(std::span<const StackedTile> stack, int vectors) {
  alignas(64) float packed[kStackRows * kPackedStride];
  alignas(64) Word last_b[kSide * kMaxPanelWidth];
  Integers sums[kTileVectors * kStackRows];
  const GemmTile& top = stack[0].tile;
  const int64_t width = vectors * kLanes, length = top.taps * top.depth;
  if (const int64_t rest = length % kSide) {
    std::copy_n(top.b + (length - rest) * width, rest * width, last_b);
    std::fill(last_b + rest * width, last_b + kSide * width, 0);
  }

  // Another library may use the registers between two calls, in other shapes.
  asm volatile("ldtilecfg %0" ::"m"(kMatrixShapes));
  for (int64_t begin = 0; begin < length; begin += kStackSteps) {
    const int64_t end = std::min(begin + kStackSteps, length);
    int height = 0;
    for (const auto& [tile, rows] : stack) {
      PackRows<Kind>(packed + height * kPackedStride, tile, rows, begin, end);
      height += rows;
      for (int64_t at = begin * tile.prefetch_step; at < end * tile.prefetch_step;
           at += kCacheLine) {
        __builtin_prefetch(tile.prefetch + at, 0, 2);
      }
    }
    const StackPart part{.a = reinterpret_cast<const Word*>(packed),
                         .b = top.b + begin * width,
                         .last_b = last_b,
                         .width = width,
                         .steps = end - begin,
                         .is_first = begin == 0};
    const auto add = height > kSide ? AddPart<Kind, 2> : AddPart<Kind, 1>;
    add(reinterpret_cast<Word*>(sums), part);
  }
  asm volatile("tilerelease");

  for (const Integers* own = sums; const auto& [tile, rows] : stack) {
    Kind::Finish(tile, own, vectors, rows);
    own += rows;
  }
}
