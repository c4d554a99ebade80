// Included by kernels.cc, inside the namespace and target of one instruction set.

// `tiles` tiles of one height from row `first` on, each across all the panels. Moves the grid's
// prefetching past them.
template <typename Kind, int kVectors, int kRows>
HWY_NOINLINE void MultiplyGridTiles(const TileGrid& grid, int64_t first, int64_t tiles, const char*& prefetch) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const Word* a[kRows];
  GemmTile tile = grid.corner;
  tile.a = a, tile.taps = 1, tile.columns = kWidth;
  for (int64_t row = first; row < first + tiles * kRows; row += kRows) {
    PTERUN_UNROLLED for (int i = 0; i < kRows; ++i) a[i] = grid.a + (row + i) * grid.a_stride;
    for (int64_t panel = 0; panel < grid.panels; ++panel) {
      const GemmTile& corner = grid.corner;
      const int64_t column = panel * kWidth, at = row * tile.c_stride + column;
      if (grid.prefetches_result) PrefetchResult(corner, at, kRows, kWidth);
      Vector sums[kVectors][kRows];
      Stream stream{corner.b + panel * grid.b_stride, kWidth,
                    prefetch + panel * grid.prefetch_stride, tile.prefetch_step};
      SumSteps<Kind>(sums, tile, stream, 0, tile.depth);
      tile.c = corner.c + at;
      tile.factors = corner.factors ? corner.factors + column : nullptr;
      tile.bias = corner.bias ? corner.bias + column : nullptr;
      tile.residual = corner.residual ? corner.residual + at : nullptr;
      FinishTile(tile, sums);
    }
    prefetch += tile.depth * tile.prefetch_step;
  }
}

// Counts down to the height of the taller tiles. The others are a row shorter.
template <typename Kind, int kVectors, int kRows>
HWY_INLINE void MultiplyGridOfHeight(const TileGrid& grid) {
  const int64_t tall_tiles = grid.rows - grid.tiles * (kRows - 1);
  if constexpr (kRows > TileGrid::kFewestRows / 2) {
    if (tall_tiles <= 0) return MultiplyGridOfHeight<Kind, kVectors, kRows - 1>(grid);
  }
  const char* prefetch = grid.corner.prefetch;
  MultiplyGridTiles<Kind, kVectors, kRows>(grid, 0, tall_tiles, prefetch);
  if constexpr (kRows > TileGrid::kFewestRows / 2) {
    if (tall_tiles == grid.tiles) return;
    MultiplyGridTiles<Kind, kVectors, kRows - 1>(grid, tall_tiles * kRows, grid.tiles - tall_tiles,
                                                 prefetch);
  }
}

template <typename Kind, int kVectors = kTileVectors>
void MultiplyGrid(const TileGrid& grid) {
  if constexpr (kVectors > 1) {
    if (grid.corner.columns < kVectors * kLanes) return MultiplyGrid<Kind, kVectors - 1>(grid);
  }
  MultiplyGridOfHeight<Kind, kVectors, std::min(kMaxTileRows, Kind::kSums / kVectors)>(grid);
}
