#include "kernels/engines/row_product.h"

#include "kernels/simd/cpu.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

// A piece is one chunk of the shared axis in one panel. Cutting stops at this many.
constexpr int64_t kMaxPieces = 128;
// No tile sums more steps than this in a row, which bounds the rounding error.
constexpr int64_t kMaxTileSteps = 1024;

// These two count weights, in words. A smaller product is not worth a job.
constexpr int64_t kMinJobWeights = 1 << 16;
constexpr int64_t kMinTaskWeights = 1 << 14;

// Whether two cores' caches can hold the weights from one call to the next.
bool IsCached(const PackedLayout& layout) {
  return layout.words() <= 2 * simd::CoreCacheBytes() / int64_t{sizeof(Word)};
}

int64_t CountChunks(const PackedLayout& layout) {
  if (layout.words() < kMinJobWeights) return 1;
  const int64_t panel_weights = layout.steps * layout.PanelAt(0, 0).width;
  return std::max<int64_t>(
      std::min(CeilDiv(panel_weights, kMinTaskWeights), kMaxPieces / layout.panels()), 1);
}

// A cached product takes only microseconds, so each thread gets one task, and the same weights
// every time.
int64_t CountCachedTasks(const PackedLayout& layout, int64_t pieces) {
  return std::min<int64_t>(
      {pieces, layout.words() / kMinTaskWeights, pterun_get_available_threads()});
}

// Calls run(begin, end) on the pool, for ranges that cover the pieces.
template <typename Run>
void ForRangesOfPieces(const PackedLayout& layout, int64_t pieces, const Run& run) {
  if (layout.words() < kMinJobWeights) return run(0, pieces);
  if (!IsCached(layout)) return ParallelFor(pieces, [&](int64_t piece) { run(piece, piece + 1); });
  const int64_t tasks = CountCachedTasks(layout, pieces);
  ParallelFor(tasks,
              [&](int64_t task) { run(pieces * task / tasks, pieces * (task + 1) / tasks); });
}

// Set up once for all the pieces of a task, since a piece may take less than a microsecond.
class RowTile {
 public:
  explicit RowTile(const RowProduct& product)
      : product_(product), kernels_(simd::Active()), is_cached_(IsCached(product.layout)) {
    tile_.a = &row_;
    tile_.taps = 1;
    tile_.prefetch = static_cast<const char*>(product.a);
    tile_.min = product.epilogue.min;
    tile_.max = product.epilogue.max;
  }

  // Writes the panel's columns of the result.
  void MultiplyPanel(const PackedLayout::Panel& panel) {
    const Epilogue& epilogue = product_.epilogue;
    tile_.c = product_.c + panel.first_column;
    tile_.columns = panel.columns;
    tile_.factors = epilogue.factors ? epilogue.factors + panel.first_column : nullptr;
    tile_.bias = epilogue.bias ? epilogue.bias + panel.first_column : nullptr;
    tile_.residual = epilogue.residual ? epilogue.residual + panel.first_column : nullptr;
    Multiply(panel, 0, product_.layout.steps, /*finishes=*/true);
    epilogue.Activate(tile_.c, tile_.columns);
  }

  // Writes the plain sums over the steps from `begin` to `end`, for the panel's whole width.
  void MultiplyChunk(const PackedLayout::Panel& panel, int64_t begin, int64_t end, float* sums) {
    tile_.c = sums;
    tile_.columns = panel.width;
    Multiply(panel, begin, end, /*finishes=*/false);
  }

 private:
  [[gnu::always_inline]] void Multiply(const PackedLayout::Panel& panel, int64_t begin, int64_t end,
                                       bool finishes) {
    const auto multiply =
        kernels_.For(product_.layout.operands).multiply[panel.width / kernels_.lanes - 1][0];
    for (int64_t step = begin; step < end; step += kMaxTileSteps) {
      row_ = static_cast<const Word*>(product_.a) +
             step * simd::WordsPerStep(product_.layout.operands);
      tile_.depth = std::min(kMaxTileSteps, end - step);
      tile_.b = reinterpret_cast<const Word*>(product_.b) + panel.offset + step * panel.width;
      tile_.is_first = step == begin;
      tile_.is_last = finishes && step + tile_.depth == end;
      if (!is_cached_) {
        tile_.prefetch = reinterpret_cast<const char*>(tile_.b + tile_.depth * panel.width);
        tile_.prefetch_step = panel.width * sizeof(Word);
      }
      multiply(tile_);
    }
  }

  const RowProduct& product_;
  const simd::Kernels& kernels_;
  const bool is_cached_;
  const Word* row_ = nullptr;
  simd::GemmTile tile_{};
};

template <bool kForWriting>
void Prefetch(const void* start, int64_t bytes) {
  for (int64_t offset = 0; offset < bytes; offset += 64) {
    __builtin_prefetch(static_cast<const char*>(start) + offset, kForWriting);
  }
}

// A step of a recurrent layer. A worker's start is a chain of misses on lines that the caller has
// just written, so this holds all that a task reads by value, and a task asks for those lines at
// once.
struct alignas(64) CachedJob {
  int64_t tasks;
  const float* b;
  const void* a;
  float* c;
  PackedLayout layout;
  Epilogue epilogue;

  static void Run(void* context, size_t task) {
    Prefetch<false>(context, sizeof(CachedJob));
    const CachedJob& job = *static_cast<const CachedJob*>(context);
    Prefetch<false>(job.a, std::min(job.layout.steps, kMaxTileSteps) * sizeof(Word));
    const RowProduct product{job.layout, job.b, job.a, job.c, job.epilogue};
    RowTile tile(product);
    const int64_t panels = job.layout.panels();
    const int64_t end = panels * (task + 1) / job.tasks;
    for (int64_t index = panels * task / job.tasks; index < end; ++index) {
      const PackedLayout::Panel panel = job.layout.PanelAt(0, index);
      Prefetch<true>(job.c + panel.first_column, panel.columns * sizeof(float));
      tile.MultiplyPanel(panel);
    }
  }
};

void MultiplyWholePanels(const RowProduct& product) {
  const PackedLayout& layout = product.layout;
  if (layout.words() >= kMinJobWeights && IsCached(layout)) {
    CachedJob job{CountCachedTasks(layout, layout.panels()),
                  product.b,
                  product.a,
                  product.c,
                  layout,
                  product.epilogue};
    return pterun_parallel_for(job.tasks, CachedJob::Run, &job);
  }
  ForRangesOfPieces(layout, layout.panels(), [&](int64_t begin, int64_t end) {
    RowTile tile(product);
    for (int64_t index = begin; index < end; ++index) tile.MultiplyPanel(layout.PanelAt(0, index));
  });
}

// Not inlined, so that products of whole panels do without its large stack frame.
[[gnu::noinline]] void MultiplyInChunks(const RowProduct& product, int64_t chunks) {
  const PackedLayout& layout = product.layout;
  const int64_t stride = layout.padded_columns(), columns = layout.columns;
  alignas(64) float sums[kMaxPieces * simd::kMaxPanelWidth];  // [chunk, column]
  // Neighbouring pieces have neighbouring weights.
  ForRangesOfPieces(layout, layout.panels() * chunks, [&](int64_t begin, int64_t end) {
    RowTile tile(product);
    for (int64_t piece = begin; piece < end; ++piece) {
      const PackedLayout::Panel panel = layout.PanelAt(0, piece / chunks);
      const int64_t chunk = piece % chunks;
      tile.MultiplyChunk(panel, layout.steps * chunk / chunks, layout.steps * (chunk + 1) / chunks,
                         sums + chunk * stride + panel.first_column);
    }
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
