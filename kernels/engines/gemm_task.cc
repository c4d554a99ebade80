#include "kernels/engines/gemm_task.h"

#include <utility>

#include "kernels/engines/pixel_cursor.h"
#include "kernels/simd/cpu.h"

namespace pterun::gemm_internal {
namespace {

using simd::kMaxPanelWidth;
using simd::kMaxTileRows;

// A task goes a part of the shared axis at a time. A part of the panel stays in a quarter of the L2
// cache while the band's tiles take turns with it.
constexpr int64_t kPartTaps = 64;
constexpr int64_t kLineFloats = 16;
// A shallower tile would only wait for its result's lines twice.
constexpr int64_t kStepsToPrefetchIn = 32;

// A band with several parts has room here for its sums.
constexpr int64_t kBandFloats = kBandRows * kMaxPanelWidth;
static_assert(kMinTaskProducts / kPartTaps <= kBandFloats);

int64_t StepsOfAPart() {
  return std::min<int64_t>(simd::CoreCacheBytes() / 4 / (kMaxPanelWidth * sizeof(Word)),
                           kPartSteps);
}

// A matrix unit takes 16 rows and 16 steps at a time, and a while to start. The choice depends on
// the whole product's shape alone, since it changes how bfloat16 rounds.
bool SuitsStacks(const Gemm& gemm) {
  constexpr int64_t kFewest = 16;
  return simd::Active().For(gemm.layout.operands).multiply_stack && gemm.rows >= kFewest &&
         gemm.layout.rows() >= kFewest && !(gemm.quantized && gemm.quantized->blocks > 1);
}

// Whether the rows of A and C are too many to be in the cache already.
bool IsTall(const Gemm& gemm) {
  const int64_t row_bytes = (gemm.layout.steps + gemm.layout.columns) * sizeof(Word);
  return gemm.rows > 2 * kBandRows && gemm.rows * row_bytes > simd::CoreCacheBytes() / 2;
}

// Whole taps, or some steps of one.
struct Part {
  int64_t first_tap;
  int64_t taps;
  int64_t first_step;
  int64_t steps;
};

class Task {
 public:
  Task(const Gemm& gemm, const Word* padding, int64_t batch, int64_t panel, int64_t first_row,
       int64_t rows)
      : gemm_(gemm),
        layout_(gemm.layout),
        panel_(layout_.PanelAt(batch, panel)),
        panel_index_(panel),
        is_tall_(IsTall(gemm)),
        padding_(padding),
        a_(static_cast<const Word*>(gemm.a) + batch * gemm.a_batch_stride),
        c_offset_(batch * gemm.c_batch_stride + panel_.first_column),
        bias_offset_(batch * layout_.columns + panel_.first_column),
        scale_offset_(batch * layout_.padded_columns() + panel_.first_column),
        first_row_(first_row),
        rows_(rows) {}

  void Run() {
    const int64_t steps = layout_.steps, most = StepsOfAPart();
    if (steps <= most && layout_.taps == 1) return RunPart({0, 1, 0, steps});
    if (steps > most) {
      const int64_t unit = has_blocks() ? gemm_.quantized->scales.block_depth : 1;
      const int64_t length = RoundUp(CeilDiv(steps, CeilDiv(steps, most)), unit);
      for (int64_t tap = 0; tap < layout_.taps; ++tap) {
        for (int64_t k = 0; k < steps; k += length) {
          RunPart({tap, 1, k, std::min(length, steps - k)});
        }
      }
    } else {
      int64_t taps = std::min(kPartTaps, most / steps);
      if (gemm_.window && gemm_.window->x.taps <= taps) taps -= taps % gemm_.window->x.taps;
      for (int64_t tap = 0; tap < layout_.taps; tap += taps) {
        RunPart({tap, std::min(taps, layout_.taps - tap), 0, steps});
      }
    }
  }

 private:
  bool has_blocks() const { return gemm_.quantized && gemm_.quantized->blocks > 1; }

  // Weights that stay in the cache need no fetching. The panels share that of the next band's rows.
  bool FetchesInput() const {
    return is_tall_ && !gemm_.window && first_row_ > 0 && first_row_ + rows_ < gemm_.rows &&
           gemm_.a_stride == layout_.steps &&
           layout_.words() * int64_t{sizeof(Word)} <= simd::CoreCacheBytes() * 5 / 8;
  }

  // They arrive while the tile sums.
  static void PrefetchResult(const simd::GemmTile& tile, int64_t rows) {
    if (tile.rounded) return;
    for (int64_t at = 0; at < rows * tile.c_stride; at += tile.c_stride) {
      for (int64_t i = 0; i < tile.columns; i += kLineFloats) {
        if (tile.is_first) __builtin_prefetch(tile.c + at + i, 1);
        if (tile.is_last && tile.residual) __builtin_prefetch(tile.residual + at + i, 0, 2);
      }
    }
  }

  void RunPart(const Part& part) {
    const simd::Kernels& kernels = simd::Active();
    const simd::Tiles& shapes = kernels.For(layout_.operands);
    const Epilogue& epilogue = gemm_.epilogue;
    const int64_t vectors = panel_.width / kernels.lanes;
    const bool stacks = SuitsStacks(gemm_);
    const int64_t tiles = CeilDiv(rows_, stacks ? kMaxTileRows : shapes.rows[vectors - 1]);
    const int64_t start =
        panel_.offset + (part.first_tap * layout_.steps + part.first_step) * panel_.width;
    const int64_t length = part.taps * part.steps;
    const int64_t first_word = part.first_step * simd::WordsPerStep(layout_.operands);

    const Word* all_addresses[simd::kMaxStackedTiles][kPartTaps * kMaxTileRows];
    simd::GemmTile tile{};
    tile.b = reinterpret_cast<const Word*>(gemm_.b) + start;
    tile.c_stride = gemm_.c_stride;
    tile.columns = panel_.columns;
    tile.is_first = part.first_tap == 0 && part.first_step == 0;
    tile.is_last =
        part.first_tap + part.taps == layout_.taps && part.first_step + part.steps == layout_.steps;
    tile.factors = epilogue.factors ? epilogue.factors + bias_offset_ : nullptr;
    tile.bias = epilogue.bias ? epilogue.bias + bias_offset_ : nullptr;
    tile.min = epilogue.min;
    tile.max = epilogue.max;
    // Weights usually come from main memory. The tiles share the fetching of the next part's.
    tile.prefetch = reinterpret_cast<const char*>(tile.b + length * panel_.width);
    tile.prefetch_step = CeilDiv(panel_.width * sizeof(Word), tiles);
    if (FetchesInput()) {
      const int64_t share = rows_ * gemm_.a_stride / layout_.panels();
      tile.prefetch = reinterpret_cast<const char*>(a_ + (first_row_ + rows_) * gemm_.a_stride +
                                                    panel_index_ * share);
      tile.prefetch_step = CeilDiv(share * sizeof(Word), tiles * length);
    }
    if (gemm_.quantized) SetScales(tile, part);

    std::optional<PixelCursor> cursor;
    if (gemm_.window) cursor.emplace(*gemm_.window, a_, gemm_.a_stride, padding_, first_row_);
    const auto lines = cursor ? DenseLines(part) : WindowAxis::TapRange{};
    const int64_t a_stride = gemm_.a_stride;
    const int64_t short_rows = rows_ / tiles, tall_tiles = rows_ % tiles;
    for (int64_t index = 0, row = first_row_; index < tiles; ++index) {
      const int64_t rows = short_rows + (index < tall_tiles);
      const Word** const addresses = all_addresses[stacked_];
      tile.a = addresses;
      tile.taps = part.taps;
      tile.depth = part.steps;
      if (cursor) {
        GatherPixels(*cursor, part, lines, rows, addresses, tile);
        for (int64_t i = 0; first_word > 0 && i < rows; ++i) {
          if (addresses[i] != padding_) addresses[i] += first_word;
        }
      } else {
        // A fixed count takes less time than the tile's own.
        const uintptr_t first = uintptr_t(a_ + row * a_stride + first_word);
#pragma GCC unroll 8
        for (int i = 0; i < kMaxTileRows; ++i) {
          addresses[i] = reinterpret_cast<const Word*>(first + i * a_stride * sizeof(Word));
        }
      }
      SetRows(tile, row);
      if (is_tall_ && length >= kStepsToPrefetchIn) PrefetchResult(tile, rows);
      if (stacks) {
        stack_[stacked_++] = {tile, int(rows)};
        if (stacked_ == simd::kMaxStackedTiles || index + 1 == tiles) RunStack(shapes, vectors);
      } else {
        shapes.multiply[vectors - 1][rows - 1](tile);
        Activate(tile, rows);
      }
      tile.prefetch += length * tile.prefetch_step;
      row += rows;
    }
  }

  void Activate(const simd::GemmTile& tile, int64_t rows) const {
    if (tile.is_last) gemm_.epilogue.Activate(tile.c, tile.columns, rows, tile.c_stride);
  }

  void RunStack(const simd::Tiles& shapes, int64_t vectors) {
    const std::span stack(stack_, std::exchange(stacked_, 0));
    shapes.multiply_stack(stack, int(vectors));
    for (const auto& [tile, rows] : stack) Activate(tile, rows);
  }

  void SetScales(simd::GemmTile& tile, const Part& part) const {
    simd::TileScales& scales = tile.scales = gemm_.quantized->scales;
    const int64_t block = has_blocks() ? part.first_step / scales.block_depth : 0;
    const int64_t first = scale_offset_ * gemm_.quantized->blocks + block * panel_.width;
    scales.blocks = static_cast<const char*>(scales.blocks) + first * (scales.is_bfloat16 ? 2 : 4);
    scales.totals += scale_offset_;
    if (!has_blocks()) scales.block_depth = kPartSteps;
  }

  void SetRows(simd::GemmTile& tile, int64_t row) {
    const int64_t at = c_offset_ + row * gemm_.c_stride;
    const Quantized* const quantized = gemm_.quantized;
    if (quantized && quantized->scales.row_scales) {
      tile.scales.row_scales = quantized->scales.row_scales + row;
      tile.scales.row_zero_points = quantized->scales.row_zero_points + row;
    }
    if (quantized && quantized->rounded) {
      tile.rounded = quantized->rounded + at;
      tile.rounded_stride = gemm_.c_stride;
      tile.c_stride = panel_.width;
      if (!tile.is_first || !tile.is_last) tile.c = sums_ + (row - first_row_) * panel_.width;
    } else {
      tile.c = gemm_.c + at;
      tile.residual = gemm_.epilogue.residual ? gemm_.epilogue.residual + at : nullptr;
    }
  }

  // Where a line of the window is one run in memory it serves as one deep tap. That matters for
  // first layers, whose taps are only three channels deep. Gives no lines if the part has none
  // such.
  WindowAxis::TapRange DenseLines(const Part& part) const {
    const WindowAxis& x = gemm_.window->x;
    const bool are_dense = part.first_tap % x.taps == 0 && part.taps % x.taps == 0 &&
                           part.steps == gemm_.a_stride && x.dilation == 1;
    return {part.first_tap / x.taps, are_dense ? part.taps / x.taps : 0};
  }

  void GatherPixels(PixelCursor& cursor, const Part& part, WindowAxis::TapRange lines, int64_t rows,
                    const Word** addresses, simd::GemmTile& tile) const {
    const WindowAxis& x = gemm_.window->x;
    if (lines.count > 0 && cursor.HasWholeLines(rows)) {
      tile.taps = lines.count;
      tile.depth *= x.taps;
      return cursor.Gather(addresses, rows, lines.first, lines.count, 1);
    }
    cursor.Gather(addresses, rows, part.first_tap, tile.taps, x.taps);
  }

  const Gemm& gemm_;
  const PackedLayout& layout_;
  const PackedLayout::Panel panel_;
  const int64_t panel_index_;
  const bool is_tall_;
  const Word* const padding_;
  const Word* const a_;
  const int64_t c_offset_;
  const int64_t bias_offset_;
  const int64_t scale_offset_;
  const int64_t first_row_;
  const int64_t rows_;
  float sums_[kBandFloats];  // Between parts, for a result that is rounded.
  size_t stacked_ = 0;
  union {  // So that it is not initialized.
    simd::StackedTile stack_[simd::kMaxStackedTiles];
  };
};

}  // namespace

void RunTask(const Gemm& gemm, const Word* padding, int64_t batch, int64_t panel, int64_t first_row,
             int64_t rows) {
  Task(gemm, padding, batch, panel, first_row, rows).Run();
}

}  // namespace pterun::gemm_internal
