// Included by kernels.cc, inside the namespace and target of one instruction set.

// For the tile at this place in a grid.
template <typename Kind, int kVectors, int kRows>
HWY_INLINE void FinishInGrid(const GemmTile* corner, int64_t row, int64_t column,
                             typename Kind::Sum (&sums)[kVectors][kRows]) {
  Forget(corner);  // Or GCC loads the bounds once, into registers that the sums need.
  GemmTile tile = *corner;
  tile.columns = kVectors * kLanes;
  if constexpr (Kind::kOperands == Operands::kInt8) {
    tile.rounded += row * tile.rounded_stride + column;
    tile.bias += column;
    tile.scales = tile.scales.From(column, column);
    PutRounded(tile, sums, Kind::kInputOffset);
  } else {
    const int64_t at = row * tile.c_stride + column;
    tile.c += at;
    if (tile.factors) tile.factors += column;
    if (tile.bias) tile.bias += column;
    if (tile.residual) tile.residual += at;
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
  tile.a = a, tile.taps = 1;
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
      FinishInGrid<Kind>(&corner, row, panel * kWidth, sums);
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
