// Included by kernels.cc, inside the namespace and target of one instruction set.

// Moves the tile from the grid's corner to this place, and finishes it there.
template <typename Kind, int kVectors, int kRows>
HWY_INLINE void FinishInGrid(GemmTile& tile, const GemmTile& corner, int64_t row, int64_t column,
                             typename Kind::Sum (&sums)[kVectors][kRows]) {
  if constexpr (Kind::kOperands == Operands::kInt8) {
    tile.rounded = corner.rounded + row * corner.rounded_stride + column;
    tile.bias = corner.bias + column;
    tile.scales = corner.scales.From(column, column);
    PutRounded(tile, sums, Kind::kInputOffset);
  } else {
    const int64_t at = row * corner.c_stride + column;
    tile.c = corner.c + at;
    tile.factors = corner.factors ? corner.factors + column : nullptr;
    tile.bias = corner.bias ? corner.bias + column : nullptr;
    tile.residual = corner.residual ? corner.residual + at : nullptr;
    FinishTile(tile, sums);
  }
}

// The grid's tiles from `first` to `end`, which begin at `row`. Each goes across all the panels.
template <typename Kind, int kVectors, int kRows>
HWY_NOINLINE void MultiplyGridTiles(const TileGrid& grid, int64_t first, int64_t end, int64_t row) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const GemmTile& corner = grid.corner;
  GemmTile tile = corner;
  const Word* a[kMaxTileRows];
  tile.a = a, tile.taps = 1, tile.columns = kWidth;
  for (int64_t index = first; index < end; ++index, row += kRows) {
    PTERUN_UNROLLED for (int i = 0; i < kRows; ++i) a[i] = grid.a + (row + i) * grid.a_stride;
    if constexpr (requires { Kind::PackRows; }) {
      static_assert(kRows > kFewTileRows);
      Kind::template PackRowsBy<kLanes>(grid.packed, grid.packed_stride, tile, kRows);
      PTERUN_UNROLLED for (int i = 0; i < kRows; ++i) a[i] = grid.packed + i * grid.packed_stride;
    }
    const char* const prefetch = corner.prefetch + index * tile.depth * tile.prefetch_step;
    for (int64_t panel = 0; panel < grid.panels; ++panel) {
      if (Kind::kOperands == Operands::kFloat32 && grid.prefetches_result) {
        PrefetchResult(corner, row * corner.c_stride + panel * kWidth, kRows, kWidth);
      }
      typename Kind::Sum sums[kVectors][kRows];
      Stream stream{corner.b + panel * grid.b_stride, kWidth,
                    prefetch + panel * grid.prefetch_stride, tile.prefetch_step};
      SumSteps<Kind>(sums, tile, stream, 0, tile.depth);
      FinishInGrid<Kind>(tile, corner, row, panel * kWidth, sums);
    }
  }
}

template <typename Kind, int kVectors>
void MultiplyGrid(const TileGrid& grid) {
  if constexpr (kVectors > 1) {
    if (grid.corner.columns < kVectors * kLanes) return MultiplyGrid<Kind, kVectors - 1>(grid);
  }
  constexpr int kRows = std::min(Kind::kMostRows, Kind::kSums / kVectors);
  const int64_t tiles = (grid.rows + kRows - 1) / kRows, tall = grid.rows - tiles * (kRows - 1);
  if (tall > 0) MultiplyGridTiles<Kind, kVectors, kRows>(grid, 0, tall, 0);
  if (tall < tiles) MultiplyGridTiles<Kind, kVectors, kRows - 1>(grid, tall, tiles, tall * kRows);
}
