// Included by kernels.cc, inside the namespace and target of one instruction set.
//
// A kind of tile is a struct with:
//   Sum                     the vector that it accumulates in
//   kOperands, kSums        what it multiplies, and how many sums the registers have room for
//   kMostRows               its tallest tile, if the sums allow it
//   Step(sums, a, k, b)     adds the products for one row of B
//   PackRows                optional: see Tiles::pack_rows

constexpr int kTileVectors = kRegisters / 8;
constexpr int64_t kCacheLine = 64;

// For a product that memory sets the pace of. By itself the CPU fetches too few lines at a time.
template <int kVectors>
HWY_INLINE void PrefetchAhead(const Word* weights) {
  constexpr int kBytesAhead = 4096;
  PTERUN_UNROLLED for (int at = 0; at < kVectors * kLanes * int{sizeof(Word)}; at += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const char*>(weights) + kBytesAhead + at);
  }
}

// Or GCC loads all the weights first, and has no registers left for the sums.
HWY_INLINE void KeepOrder() { asm volatile("" ::: "memory"); }

struct Float32Tile {
  using Sum = Vector;
  static constexpr int kMostRows = kMaxTileRows;
  static constexpr Operands kOperands = Operands::kFloat32;
  static constexpr int kSums = kRegisters * 3 / 4;

  template <int kVectors, int kRows>
  static HWY_INLINE void Step(Sum (&sums)[kVectors][kRows], const Word* const* a, int64_t k,
                              const Word* b) {
    Vector weights[kVectors];
    PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
      weights[v] = Load(reinterpret_cast<const float*>(b) + v * kLanes);
    }
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
      const Vector input = Splat(reinterpret_cast<const float*>(a[row])[k]);
      PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
        sums[v][row] = hn::MulAdd(input, weights[v], sums[v][row]);
      }
    }
  }
};

// The first or the second position that a vector of words has.
template <typename Half>
HWY_INLINE Vector LoadHalves(const Word* words, int position) {
  const Half* const from = reinterpret_cast<const Half*>(words) + position * kLanes;
  return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<Half, Floats>(), from));
}

// Widens each weight to float32 as it goes.
template <typename Half>
struct HalfTile : Float32Tile {
  static constexpr Operands kOperands = std::is_same_v<Half, hwy::float16_t>
                                            ? Operands::kFloat32ByFloat16
                                            : Operands::kFloat32ByBfloat16;
  static constexpr int kMostRows = kFewTileRows;

  template <int kVectors, int kRows>
  static HWY_INLINE void Step(Sum (&sums)[kVectors][kRows], const Word* const* a, int64_t k,
                              const Word* b) {
    PrefetchAhead<kVectors>(b);
    PTERUN_UNROLLED for (int position = 0; position < 2; ++position) {
      PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Vector weights = LoadHalves<Half>(b + v * kLanes, position);
        PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
          const Vector input = Splat(reinterpret_cast<const float*>(a[row])[2 * k + position]);
          sums[v][row] = hn::MulAdd(input, weights, sums[v][row]);
        }
      }
    }
  }
};

#if PTERUN_HAS_BFLOAT16
struct Bfloat16Tile : Float32Tile {
  static constexpr Operands kOperands = Operands::kBfloat16;

  template <int kVectors, int kRows>
  static HWY_INLINE void Step(Sum (&sums)[kVectors][kRows], const Word* const* a, int64_t k,
                              const Word* b) {
    Integers weights[kVectors];
    PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] = LoadWords(b + v * kLanes);
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
      const Integers input = SplatWord(a[row] + k);
      PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
        AddBfloat16(sums[v][row], input, weights[v]);
      }
    }
  }
};
#endif

// Where a tile has got to in its weights.
struct Stream {
  const Word* b;
  const int64_t b_step;
  const char* prefetch;
  const int64_t prefetch_step;

  HWY_INLINE void Advance() {
    __builtin_prefetch(prefetch, 0, 2);
    b += b_step;
    prefetch += prefetch_step;
  }
};

template <typename Kind, int kVectors, int kRows>
constexpr int StepsAtOnce() {
  if constexpr (requires { Kind::template kStepsAtOnce<kVectors, kRows>; }) {
    return Kind::template kStepsAtOnce<kVectors, kRows>;
  }
  return 1;
}

template <typename Sum, int kVectors, int kRows>
HWY_INLINE void PinAll(Sum (&sums)[kVectors][kRows]) {
  PTERUN_EACH PTERUN_UNROLLED for (Sum& sum : sums[v]) Pin(sum.raw);
}

// Sets the sums to those over steps `begin` to `end` of every tap.
template <typename Kind, int kVectors, int kRows>
HWY_INLINE void SumSteps(typename Kind::Sum (&sums)[kVectors][kRows], const GemmTile& tile,
                         Stream& stream, int64_t begin, int64_t end) {
  constexpr int kAtOnce = StepsAtOnce<Kind, kVectors, kRows>();
  PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
      sums[v][row] = hn::Zero(hn::DFromV<typename Kind::Sum>());
    }
  }
  // Neither loop is ever empty. A compiler that has to allow for that moves the sums about.
  int64_t tap = 0;
  do {
    const Word* a[kRows];
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) a[row] = tile.a[tap * kMaxTileRows + row];
    int64_t k = begin;
    if constexpr (kAtOnce > 1) {
      for (; k + kAtOnce <= end; k += kAtOnce) {
        Kind::Steps(sums, a, k, stream.b, stream.b_step);
        PTERUN_UNROLLED for (int i = 0; i < kAtOnce; ++i) stream.Advance();
      }
    }
    if (kAtOnce == 1 || k < end) {
      do {
        Kind::Step(sums, a, k, stream.b);
        stream.Advance();
      } while (++k < end);
    }
  } while (++tap < tile.taps);
  // Or GCC moves sums in and out of memory around each dot product.
  PinAll(sums);
  if constexpr (kAtOnce > 1) Kind::Arrange(sums);
}

// Not inlined into each tile shape: only the last panel of a matrix can end in part of a vector.
[[maybe_unused]] HWY_NOINLINE void FinishPartialColumn(const GemmTile& tile, const float* sums,
                                                       int rows, int64_t column) {
  const int64_t count = tile.columns - column;
  const Vector factor = LoadOr(1, tile.factors, column, count);
  const Vector bias = LoadOr(0, tile.bias, column, count);
  for (int row = 0; row < rows; ++row) {
    const int64_t at = row * tile.c_stride + column;
    Vector sum = Load(sums + row * kLanes);
    if (!tile.is_first) sum += Load(tile.c + at, count);
    if (tile.is_last) sum = hn::MulAdd(sum, factor, bias);
    if (tile.is_last && tile.residual) sum += Load(tile.residual + at, count);
    if (tile.is_last) sum = Clamp(sum, Splat(tile.min), Splat(tile.max));
    Store(sum, tile.c + at, count);
  }
}

// Only AVX-512 moves a part of a vector as quickly as a whole one.
constexpr bool kHasQuickParts = kLanes == 16;

// Each stage takes the whole tile. With branches for each vector, GCC runs out of registers.
template <int kVectors, int kRows>
HWY_INLINE void FinishTile(const GemmTile& tile, Vector (&sums)[kVectors][kRows]) {
  const int64_t stride = tile.c_stride;
  const auto last_lanes = hn::FirstN(kFloats, tile.columns - (kVectors - 1) * kLanes);
  const auto is_part = [](int v) { return kHasQuickParts && v + 1 == kVectors; };
  const auto load = [&](const float* row, int v) PTERUN_INLINE_LAMBDA {
    const float* const from = row + v * kLanes;
    return is_part(v) ? hn::MaskedLoad(last_lanes, kFloats, from) : Load(from);
  };
  const auto add = [&](const float* from) PTERUN_INLINE_LAMBDA {
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row, from += stride) {
      Forget(from);
      PTERUN_EACH sums[v][row] += load(from, v);
    }
  };
  if (!tile.is_first) add(tile.c);
  if (tile.is_last) {
    if (tile.factors || tile.bias) {
      PTERUN_EACH {
        const Vector factor = tile.factors ? load(tile.factors, v) : Splat(1);
        const Vector bias = tile.bias ? load(tile.bias, v) : Splat(0);
        PTERUN_UNROLLED for (Vector& sum : sums[v]) sum = hn::MulAdd(sum, factor, bias);
      }
    }
    if (tile.residual) add(tile.residual);
    const Vector min = Splat(tile.min), max = Splat(tile.max);
    PTERUN_EACH PTERUN_UNROLLED for (Vector& sum : sums[v]) sum = Clamp(sum, min, max);
  }
  // On lines that are not in the cache, a masked store is the slower.
  const bool is_whole = tile.columns == kVectors * kLanes;
  float* const corner = tile.c;
  PTERUN_EACH {
    float* to = corner + v * kLanes;
    if (is_part(v) && !is_whole) {
      PTERUN_UNROLLED for (int row = 0; row < kRows; ++row, to += stride) {
        hn::BlendedStore(sums[v][row], last_lanes, kFloats, to);
      }
    } else {
      PTERUN_UNROLLED for (int row = 0; row < kRows; ++row, to += stride) Store(sums[v][row], to);
    }
  }
}

template <typename Kind, int kVectors, int kRows>
void MultiplyTile(const GemmTile& tile) {
  Vector sums[kVectors][kRows];
  Stream stream{tile.b, kVectors * kLanes, tile.prefetch, tile.prefetch_step};
  SumSteps<Kind>(sums, tile, stream, 0, tile.depth);
  if (kHasQuickParts || HWY_LIKELY(tile.columns == kVectors * kLanes))
    return FinishTile(tile, sums);
  float stored[kVectors][kRows * kLanes];
  PTERUN_EACH PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
    Store(sums[v][row], stored[v] + row * kLanes);
  }
  for (int v = 0; v < kVectors; ++v) FinishPartialColumn(tile, stored[v], kRows, v * kLanes);
}

template <typename Kind, int kVectors, int kRows>
void MultiplyQuantizedTile(const GemmTile& tile);
template <typename Kind, int kVectors>
void MultiplyGrid(const TileGrid& grid);

template <typename Kind, int kShape = 0>
constexpr void AddTiles(Kernels& kernels) {
  constexpr int kVectors = kShape / kMaxTileRows + 1, kRows = kShape % kMaxTileRows + 1;
  if constexpr (kVectors <= kTileVectors) {
    if constexpr (kRows * kVectors <= Kind::kSums && kRows <= Kind::kMostRows) {
      Tiles& tiles = kernels.tiles[int(Kind::kOperands)];
      tiles.rows[kVectors - 1] = kRows;
      tiles.pack_rows = nullptr;
      if constexpr (requires { Kind::PackRows; }) tiles.pack_rows = Kind::PackRows;
      if constexpr (Kind::kOperands == Operands::kFloat32 || Kind::kOperands == Operands::kInt8) {
        tiles.multiply_grid = MultiplyGrid<Kind, kTileVectors>;
      }
      if constexpr (Kind::kOperands < Operands::kInt8) {
        tiles.multiply[kVectors - 1][kRows - 1] = MultiplyTile<Kind, kVectors, kRows>;
      } else {
        tiles.multiply[kVectors - 1][kRows - 1] = MultiplyQuantizedTile<Kind, kVectors, kRows>;
      }
    }
    AddTiles<Kind, kShape + 1>(kernels);
  }
}
