// Included by kernels.cc, inside the namespace and target of one instruction set.

// A tile's sums, one row of B and one broadcast of A must all fit in registers.
constexpr int kRegisters = HWY_ARCH_ARM || HWY_TARGET <= HWY_AVX3 ? 32 : 16;
constexpr int kTileVectors = kRegisters / 8;

constexpr int TileRows(int vectors) {
  return vectors > kTileVectors ? 0 : std::min(kMaxTileRows, kRegisters * 3 / 4 / vectors);
}

#define PTERUN_UNROLLED _Pragma("GCC unroll 8")

// Not inlined into each tile shape: only the last panel of a matrix can end in part of a vector.
HWY_NOINLINE void FinishPartialColumn(const GemmTile& tile, const float* sums, int rows,
                                      int64_t column) {
  const int64_t count = tile.columns - column;
  for (int row = 0; row < rows; ++row) {
    const int64_t at = row * tile.c_stride + column;
    Vector sum = hn::LoadU(kFloats, sums + row * kLanes);
    if (!tile.is_first) sum += Load(tile.c + at, count);
    if (tile.is_first && tile.bias) sum += Load(tile.bias + column, count);
    if (tile.is_last && tile.residual) sum += Load(tile.residual + at, count);
    if (tile.is_last) sum = Clamp(sum, Splat(tile.min), Splat(tile.max));
    Store(sum, tile.c + at, count);
  }
}

template <int kRows>
HWY_INLINE void FinishColumn(const GemmTile& tile, Vector (&sums)[kRows], int64_t column) {
  float* const c = tile.c + column;
  const int64_t stride = tile.c_stride;
  if (!tile.is_first) {
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) sums[row] +=
        hn::LoadU(kFloats, c + row * stride);
  } else if (tile.bias) {
    const Vector bias = hn::LoadU(kFloats, tile.bias + column);
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) sums[row] += bias;
  }
  if (tile.is_last) {
    if (tile.residual) {
      PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
        sums[row] += hn::LoadU(kFloats, tile.residual + column + row * stride);
      }
    }
    const Vector min = Splat(tile.min), max = Splat(tile.max);
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) sums[row] = Clamp(sums[row], min, max);
  }
  PTERUN_UNROLLED for (int row = 0; row < kRows; ++row)
      hn::StoreU(sums[row], kFloats, c + row * stride);
}

template <int kVectors, int kRows>
void MultiplyTile(const GemmTile& tile) {
  Vector sums[kVectors][kRows];
  PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) sums[v][row] = hn::Zero(kFloats);
  }

  const float* b = tile.b;
  const char* prefetch = tile.prefetch;
  const int64_t prefetch_step = tile.prefetch_step;
  const int64_t depth = tile.depth;
  for (int64_t tap = 0; tap < tile.taps; ++tap) {
    const float* a[kRows];
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) a[row] = tile.a[tap * kMaxTileRows + row];
    for (int64_t k = 0; k < depth; ++k, b += kVectors * kLanes, prefetch += prefetch_step) {
      __builtin_prefetch(prefetch, 0, 2);
      Vector weights[kVectors];
      PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] =
          hn::LoadU(kFloats, b + v * kLanes);
      PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
        const Vector input = Splat(a[row][k]);
        PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
          sums[v][row] = hn::MulAdd(input, weights[v], sums[v][row]);
        }
      }
    }
  }

  constexpr int kLast = kVectors - 1;
  PTERUN_UNROLLED for (int v = 0; v < kLast; ++v) FinishColumn(tile, sums[v], v * kLanes);
  if (tile.columns == kVectors * kLanes) return FinishColumn(tile, sums[kLast], kLast * kLanes);
  float partial[kRows * kLanes];
  PTERUN_UNROLLED for (int row = 0; row < kRows; ++row)
      hn::StoreU(sums[kLast][row], kFloats, partial + row * kLanes);
  FinishPartialColumn(tile, partial, kRows, kLast * kLanes);
}

template <int kShape = 0>
constexpr void AddGemm(Kernels& kernels) {
  constexpr int kVectors = kShape / kMaxTileRows + 1, kRows = kShape % kMaxTileRows + 1;
  if constexpr (kVectors <= kTileVectors) {
    kernels.tile_vectors = kVectors;
    kernels.tile_rows[kVectors - 1] = TileRows(kVectors);
    if constexpr (kRows <= TileRows(kVectors)) {
      kernels.gemm[kVectors - 1][kRows - 1] = MultiplyTile<kVectors, kRows>;
    }
    AddGemm<kShape + 1>(kernels);
  }
}
