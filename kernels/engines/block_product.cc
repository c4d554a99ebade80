#include "kernels/engines/block_product.h"

namespace pterun {

void MultiplyBlock(const BlockProduct& product) {
  const simd::Kernels& kernels = simd::Active();
  const float* addresses[simd::kMaxTileRows];
  simd::GemmTile tile{};
  tile.a = addresses;
  tile.taps = 1;
  tile.depth = product.depth;
  tile.c_stride = product.c_stride;
  tile.is_first = !product.accumulates;
  for (int64_t index = 0; index < product.layout.panels(); ++index) {
    const PackedLayout::Panel panel = product.layout.PanelAt(0, index);
    const int64_t vectors = panel.width / kernels.lanes, tallest = kernels.tile_rows[vectors - 1];
    tile.b = product.b + panel.offset + product.first_k * panel.width;
    tile.prefetch = reinterpret_cast<const char*>(tile.b);
    tile.columns = panel.columns;
    for (int64_t row = 0; row < product.rows; row += tallest) {
      const int64_t rows = std::min(tallest, product.rows - row);
      for (int64_t i = 0; i < rows; ++i) addresses[i] = product.a + (row + i) * product.a_stride;
      tile.c = product.c + row * product.c_stride + panel.first_column;
      kernels.gemm[vectors - 1][rows - 1](tile);
    }
  }
}

}  // namespace pterun
