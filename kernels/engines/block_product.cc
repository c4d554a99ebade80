#include "kernels/engines/block_product.h"

namespace pterun {

void MultiplyBlock(const BlockProduct& product) {
  if (product.layout.steps == 0) {
    for (int64_t row = 0; !product.accumulates && row < product.rows; ++row) {
      std::fill_n(product.c + row * product.c_stride, product.layout.columns, 0.0f);
    }
    return;
  }
  if (product.rows == 0) return;
  const simd::Kernels& kernels = simd::Active();
  const simd::Tiles& shapes = kernels.For(product.layout.operands);
  const Word* const a = static_cast<const Word*>(product.a);
  const Word* addresses[simd::kMaxTileRows];
  simd::GemmTile tile{};
  tile.a = addresses;
  tile.taps = 1;
  tile.depth = product.layout.steps;
  tile.c_stride = product.c_stride;
  tile.is_first = !product.accumulates;
  tile.prefetch = reinterpret_cast<const char*>(product.upcoming.data());
  for (int64_t index = 0; index < product.layout.panels(); ++index) {
    const PackedLayout::Panel panel = product.layout.PanelAt(0, index);
    const int64_t vectors = panel.width / kernels.lanes;
    const int64_t tiles = CeilDiv(product.rows, shapes.rows[vectors - 1]);
    tile.b = reinterpret_cast<const Word*>(product.b) + panel.offset;
    tile.columns = panel.columns;
    if (product.upcoming.empty() || index > 0) {
      tile.prefetch = reinterpret_cast<const char*>(tile.b);
      tile.prefetch_step = 0;
    } else {
      tile.prefetch_step = CeilDiv(product.upcoming.size_bytes(), tiles * tile.depth);
    }
    if (!product.chosen_rows && panel.columns == panel.width &&
        shapes.HasGrid(vectors, product.rows)) {
      tile.c = product.c + panel.first_column;
      shapes.multiply_grid({tile, a, product.a_stride, product.rows});
      continue;
    }
    const int64_t short_rows = product.rows / tiles, tall_tiles = product.rows % tiles;
    for (int64_t count = 0, row = 0; count < tiles; ++count) {
      const int64_t rows = short_rows + (count < tall_tiles);
      for (int64_t i = row; i < row + rows; ++i) {
        addresses[i - row] =
            a + (product.chosen_rows ? product.chosen_rows[i] : i) * product.a_stride;
      }
      tile.c = product.c + row * product.c_stride + panel.first_column;
      shapes.multiply[vectors - 1][rows - 1](tile);
      tile.prefetch += tile.depth * tile.prefetch_step;
      row += rows;
    }
  }
}

void MultiplyPixels(const PackedLayout& layout, const float* packed,
                    const PackedLayout::Panel& panel, const Word* const* addresses,
                    const simd::Winograd::Output& output, int64_t at, int64_t pixels) {
  const simd::Kernels& kernels = simd::Active();
  simd::GemmTile tile{};
  tile.a = addresses;
  tile.taps = layout.taps;
  tile.depth = layout.depth;
  tile.b = reinterpret_cast<const Word*>(packed) + panel.offset;
  tile.prefetch = reinterpret_cast<const char*>(tile.b);
  tile.c = output.corner + at;
  tile.c_stride = output.column_stride;
  tile.columns = panel.columns;
  tile.is_first = tile.is_last = true;
  tile.factors = output.factors;
  tile.bias = output.bias;
  tile.residual = output.residual ? output.residual + at : nullptr;
  tile.min = output.min;
  tile.max = output.max;
  kernels.For(Operands::kFloat32).multiply[panel.width / kernels.lanes - 1][pixels - 1](tile);
}

}  // namespace pterun
