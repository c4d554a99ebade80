#include "kernels/engines/row_product.h"

#include "runtime/support/parallel.h"

namespace pterun {
namespace {

// A piece is one chunk of the shared axis in one panel. Cutting stops at this many.
constexpr int64_t kMaxPieces = 128;
// No tile sums more steps than this in a row, which bounds the rounding error.
constexpr int64_t kMaxTileSteps = 1024;

// These three count weights, in words. A smaller product is not worth a job.
constexpr int64_t kMinJobWeights = 1 << 16;
constexpr int64_t kMinTaskWeights = 1 << 14;
// The caches may hold so many from one call to the next.
constexpr int64_t kCachedWeights = 1 << 19;

bool IsCached(const PackedLayout& layout) { return layout.words() <= kCachedWeights; }

int64_t CountChunks(const PackedLayout& layout) {
  if (layout.words() < kMinJobWeights) return 1;
  const int64_t panel_weights = layout.steps * layout.PanelAt(0, 0).width;
  return std::max<int64_t>(
      std::min(CeilDiv(panel_weights, kMinTaskWeights), kMaxPieces / layout.panels()), 1);
}

// Calls run(piece) on the pool.
template <typename Run>
void ForEachPiece(const PackedLayout& layout, int64_t pieces, const Run& run) {
  int64_t tasks = pieces;
  if (layout.words() < kMinJobWeights) {
    tasks = 1;
  } else if (IsCached(layout)) {
    // It takes only microseconds, so each thread gets one task, and the same weights every time.
    tasks = std::min<int64_t>(
        {pieces, layout.words() / kMinTaskWeights, pterun_get_available_threads()});
  }
  ParallelFor(tasks, [&](int64_t task) {
    for (int64_t piece = pieces * task / tasks; piece < pieces * (task + 1) / tasks; ++piece) {
      run(piece);
    }
  });
}

// Multiplies over the steps from `begin` to `end`. `tile` says where the sums go, and with
// `is_last` how they are finished.
void MultiplySteps(const RowProduct& product, const PackedLayout::Panel& panel, int64_t begin,
                   int64_t end, simd::GemmTile& tile) {
  const simd::Kernels& kernels = simd::Active();
  const auto multiply =
      kernels.For(product.layout.operands).multiply[panel.width / kernels.lanes - 1][0];
  const bool finishes = tile.is_last;
  const Word* row;
  tile.a = &row;
  tile.taps = 1;
  for (int64_t step = begin; step < end; step += kMaxTileSteps) {
    row = static_cast<const Word*>(product.a) + step;
    tile.depth = std::min(kMaxTileSteps, end - step);
    tile.b = reinterpret_cast<const Word*>(product.b) + panel.offset + step * panel.width;
    tile.is_first = step == begin;
    tile.is_last = finishes && step + tile.depth == end;
    if (IsCached(product.layout)) {
      tile.prefetch = reinterpret_cast<const char*>(row);
    } else {
      tile.prefetch = reinterpret_cast<const char*>(tile.b + tile.depth * panel.width);
      tile.prefetch_step = panel.width * sizeof(Word);
    }
    multiply(tile);
  }
  tile.a = nullptr;
}

void MultiplyWholePanels(const RowProduct& product) {
  const PackedLayout& layout = product.layout;
  const Epilogue& epilogue = product.epilogue;
  ForEachPiece(layout, layout.panels(), [&](int64_t index) {
    const PackedLayout::Panel panel = layout.PanelAt(0, index);
    simd::GemmTile tile{};
    tile.c = product.c + panel.first_column;
    tile.columns = panel.columns;
    tile.is_last = true;
    tile.factors = epilogue.factors ? epilogue.factors + panel.first_column : nullptr;
    tile.bias = epilogue.bias ? epilogue.bias + panel.first_column : nullptr;
    tile.residual = epilogue.residual ? epilogue.residual + panel.first_column : nullptr;
    tile.min = epilogue.min;
    tile.max = epilogue.max;
    MultiplySteps(product, panel, 0, layout.steps, tile);
    epilogue.Activate(tile.c, tile.columns);
  });
}

void MultiplyInChunks(const RowProduct& product, int64_t chunks) {
  const PackedLayout& layout = product.layout;
  const int64_t stride = layout.padded_columns(), columns = layout.columns;
  alignas(64) float sums[kMaxPieces * simd::kMaxPanelWidth];  // [chunk, column]
  // Neighbouring pieces have neighbouring weights.
  ForEachPiece(layout, layout.panels() * chunks, [&](int64_t piece) {
    const PackedLayout::Panel panel = layout.PanelAt(0, piece / chunks);
    const int64_t chunk = piece % chunks;
    simd::GemmTile tile{};
    tile.c = sums + chunk * stride + panel.first_column;
    tile.columns = panel.width;
    MultiplySteps(product, panel, layout.steps * chunk / chunks,
                  layout.steps * (chunk + 1) / chunks, tile);
  });

  const Epilogue& epilogue = product.epilogue;
  for (int64_t chunk = 1; chunk < chunks; ++chunk) {
    for (int64_t i = 0; i < columns; ++i) sums[i] += sums[chunk * stride + i];
  }
  for (int64_t i = 0; epilogue.factors && i < columns; ++i) sums[i] *= epilogue.factors[i];
  for (int64_t i = 0; epilogue.bias && i < columns; ++i) sums[i] += epilogue.bias[i];
  epilogue.Finish(sums, 0, columns);
  std::copy_n(sums, columns, product.c);
}

}  // namespace

void MultiplyRow(const RowProduct& product) {
  const int64_t chunks = CountChunks(product.layout);
  if (chunks == 1) return MultiplyWholePanels(product);
  MultiplyInChunks(product, chunks);
}

}  // namespace pterun
