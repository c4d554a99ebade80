#include "kernels/engines/quantized_product.h"

#include "kernels/engines/expanding_product.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

using simd::kMaxPanelWidth;
using Panel = PackedLayout::Panel;
using Part = UnpackedWeights::Part;

constexpr int64_t kBandRows = 96;
constexpr int64_t kMinParallelWords = 1 << 15;

// A tile's integer sums cannot overflow in this many steps.
constexpr int64_t kPackedPartSteps = 1024;
// A part that is packed on the way stays in the L1 cache for a band of rows.
constexpr int64_t kUnpackedPartSteps = 96;
constexpr int64_t kUnpackedPartBlocks = 24;

alignas(64) constexpr float kZeros[kMaxPanelWidth] = {};

struct Job {
  const QuantizedLayout& layout;
  WordRows a;
  int64_t rows;
  float* c;
  Epilogue epilogue{};

  // Either these two, or the last.
  const float* packed = nullptr;
  const Quantized* quantized = nullptr;
  const UnpackedWeights* unpacked = nullptr;

  int64_t block_steps() const { return layout.words.steps / layout.blocks; }
};

// A band of rows by a panel, or by one vector of its columns.
struct Task {
  Panel panel;
  int64_t first_column;
  int64_t width;
  int64_t first_row;
  int64_t rows;
};

Part PartAt(const Job& job, const Task& task, int64_t step) {
  const int64_t block_steps = job.block_steps();
  const int64_t most_steps = job.unpacked ? kUnpackedPartSteps : kPackedPartSteps;
  Part part{.first_column = task.first_column,
            .columns = std::min(task.width, job.layout.words.columns - task.first_column),
            .width = task.width,
            .first_step = step,
            .steps = std::min(most_steps, block_steps - step % block_steps),
            .first_block = step / block_steps,
            .blocks = 1};
  if (block_steps > most_steps) return part;
  part.blocks = std::min(most_steps / block_steps, job.layout.blocks - part.first_block);
  if (job.unpacked) part.blocks = std::min(part.blocks, kUnpackedPartBlocks);
  part.steps = part.blocks * block_steps;
  return part;
}

// Adds one part to C. `tile` has its weights, their scales, and what to prefetch.
void MultiplyPart(const Job& job, const Task& task, const Part& part, simd::GemmTile& tile) {
  const PackedLayout& words = job.layout.words;
  const Epilogue& epilogue = job.epilogue;
  const simd::Kernels& kernels = simd::Active();
  const simd::Tiles& shapes = kernels.For(words.operands);
  const int64_t vectors = part.width / kernels.lanes;
  const int64_t tiles = CeilDiv(task.rows, shapes.rows[vectors - 1]);
  const Word* const a =
      static_cast<const Word*>(job.a.data) + part.first_step * simd::WordsPerStep(words.operands);

  const Word* addresses[simd::kMaxTileRows];
  tile.a = addresses;
  tile.taps = 1;
  tile.depth = part.steps;
  tile.c_stride = words.columns;
  tile.columns = part.columns;
  tile.is_first = part.first_step == 0;
  tile.is_last = part.first_step + part.steps == words.steps;
  tile.bias = epilogue.bias ? epilogue.bias + part.first_column : nullptr;
  tile.min = epilogue.min;
  tile.max = epilogue.max;
  tile.scales.block_depth = job.block_steps();
  for (int64_t index = 0, row = task.first_row; index < tiles; ++index) {
    const int64_t rows = task.rows / tiles + (index < task.rows % tiles);
    const int64_t at = row * words.columns + part.first_column;
    for (int64_t i = 0; i < rows; ++i) addresses[i] = a + (row + i) * job.a.stride;
    if (job.quantized && job.quantized->scales.row_scales) {
      tile.scales.row_scales = job.quantized->scales.row_scales + row;
      tile.scales.row_zero_points = job.quantized->scales.row_zero_points + row;
    }
    tile.c = job.c + at;
    tile.residual = epilogue.residual ? epilogue.residual + at : nullptr;
    shapes.multiply[vectors - 1][rows - 1](tile);
    if (tile.is_last) epilogue.Activate(tile.c, tile.columns, rows, tile.c_stride);
    row += rows;
  }
}

void MultiplyPackedPart(const Job& job, const Task& task, const Part& part) {
  const Panel& panel = task.panel;
  const int64_t skipped = part.first_column - panel.first_column;
  simd::GemmTile tile{};
  tile.b = reinterpret_cast<const Word*>(job.packed) + panel.offset +
           part.first_step * panel.width + skipped;
  tile.panel_width = panel.width;
  tile.scales = job.quantized->scales;
  const int64_t first_scale =
      panel.first_column * job.layout.blocks + part.first_block * panel.width + skipped;
  tile.scales.blocks = static_cast<const char*>(tile.scales.blocks) +
                       first_scale * (tile.scales.is_bfloat16 ? 2 : 4);
  tile.scales.totals += part.first_column;
  // Weights usually come from main memory. After a whole panel this thread is likely to get the
  // next one, but after a vector of one it is not.
  constexpr int64_t kStepsAhead = 32;
  const int64_t ahead = part.width == panel.width ? part.steps : kStepsAhead;
  tile.prefetch = reinterpret_cast<const char*>(tile.b + ahead * panel.width);
  tile.prefetch_step = panel.width * sizeof(Word);
  MultiplyPart(job, task, part, tile);
}

void MultiplyUnpackedPart(const Job& job, const Task& task, const Part& part) {
  alignas(64) Word words[kUnpackedPartSteps * kMaxPanelWidth];
  alignas(64) float scales[kUnpackedPartBlocks * kMaxPanelWidth];
  if (part.columns < part.width) {
    std::fill_n(words, part.steps * part.width, 0);
    std::fill_n(scales, part.blocks * part.width, 0.0f);
  }
  job.unpacked->Pack(words, scales, part);
  simd::GemmTile tile{};
  tile.b = words;
  tile.prefetch = reinterpret_cast<const char*>(words);
  tile.scales.blocks = scales;
  tile.scales.totals = kZeros;  // Rows of float32 have no zero points.
  MultiplyPart(job, task, part, tile);
}

void RunTask(const Job& job, const Task& task) {
  for (int64_t step = 0; step < job.layout.words.steps;) {
    const Part part = PartAt(job, task, step);
    if (job.unpacked) {
      MultiplyUnpackedPart(job, task, part);
    } else {
      MultiplyPackedPart(job, task, part);
    }
    step += part.steps;
  }
}

// Where threads outnumber the tasks, each vector of columns becomes a task. A column's arithmetic
// is the same in a tile of any width, so that changes no result.
void Run(const Job& job) {
  if (job.rows == 0) return;
  const PackedLayout& words = job.layout.words;
  const int64_t bands = CeilDiv(job.rows, kBandRows), panel_width = words.PanelAt(0, 0).width;
  const bool is_parallel = words.words() >= kMinParallelWords / job.rows;
  const bool splits_panels = is_parallel && words.panels() * bands < pterun_get_available_threads();
  const int64_t width = splits_panels ? simd::Active().lanes : panel_width;
  const auto run = [&](int64_t index) {
    const int64_t first_column = index / bands * width, first_row = index % bands * kBandRows;
    const Panel panel = words.PanelAt(0, first_column / panel_width);
    RunTask(job, {.panel = panel,
                  .first_column = first_column,
                  .width = std::min(width, panel.width),
                  .first_row = first_row,
                  .rows = std::min(kBandRows, job.rows - first_row)});
  };
  const int64_t tasks = CeilDiv(words.columns, width) * bands;
  if (is_parallel) return ParallelFor(tasks, run);
  for (int64_t index = 0; index < tasks; ++index) run(index);
}

}  // namespace

void MultiplyQuantized(const QuantizedLayout& layout, const float* packed,
                       const Quantized& quantized, WordRows a, int64_t rows, float* c,
                       const Epilogue& epilogue) {
  // So few rows are one tile, and only their columns can be shared out.
  if (rows <= simd::kFewTileRows) {
    return Run({.layout = layout,
                .a = a,
                .rows = rows,
                .c = c,
                .epilogue = epilogue,
                .packed = packed,
                .quantized = &quantized});
  }
  if (!quantized.scales.row_scales) {
    const NarrowProduct product{&layout.words, packed, quantized, c, epilogue};
    return MultiplyExpanding({&product, 1}, a, rows);
  }
  Multiply({.layout = layout.words,
            .b = packed,
            .rows = rows,
            .a = a.data,
            .a_stride = a.stride,
            .c = c,
            .c_stride = layout.words.columns,
            .epilogue = epilogue,
            .quantized = &quantized});
}

void MultiplyQuantized(const QuantizedLayout& layout, const UnpackedWeights& weights, WordRows a,
                       int64_t rows, float* c) {
  Run({.layout = layout, .a = a, .rows = rows, .c = c, .unpacked = &weights});
}

}  // namespace pterun
