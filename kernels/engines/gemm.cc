#include "kernels/engines/gemm.h"

#include <cstring>

#include "kernels/engines/gemm_task.h"
#include "kernels/engines/line_convolution.h"
#include "kernels/engines/row_product.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

using namespace gemm_internal;
using simd::kMaxTileRows;

constexpr int64_t kShortestBand = 4;
// Enough to even out the threads' loads.
constexpr int64_t kTasksPerThread = 4;

alignas(64) constexpr Word kZeros[kPartSteps] = {};

int64_t MostStripPanels(const PackedLayout& layout) {
  return std::min(
      {simd::kMaxPanelWidth / layout.PanelAt(0, 0).width, kMaxStripPanels, layout.panels()});
}

// A thread takes neighbouring tasks. Threads that split the rows read what they themselves wrote a
// layer earlier, but each reads all the weights. That pays unless those are far the larger.
bool SplitsWeights(const Gemm& gemm) {
  constexpr int64_t kFewWeights = 1 << 17;
  const PackedLayout& layout = gemm.layout;
  return layout.columns * layout.taps > gemm.rows && layout.words() > kFewWeights;
}

int64_t CountBands(const Gemm& gemm) {
  const PackedLayout& layout = gemm.layout;
  const int64_t width = layout.PanelAt(0, 0).width;
  const int64_t rows_worth_a_task = kMinTaskProducts / (layout.rows() * width);
  const int64_t fewest_rows = std::max<int64_t>(rows_worth_a_task, 2 * kMaxTileRows);
  const int64_t for_cache =
      CeilDiv(gemm.rows, std::max(kBandRows, rows_worth_a_task / MostStripPanels(layout)));
  const int64_t threads = pterun_get_available_threads();
  const int64_t panels = layout.batches * layout.panels();
  const int64_t for_balance =
      std::min(CeilDiv(kTasksPerThread * threads, panels), gemm.rows / fewest_rows);
  // Shorter bands make less use of each weight that they load, but beat leaving threads idle.
  const int64_t for_idle_threads =
      std::min(threads / panels, gemm.rows / std::max(rows_worth_a_task, kShortestBand));
  const int64_t bands = std::max({for_cache, for_balance, for_idle_threads});
  // A band that two threads share would be in the wrong core's cache for the next layer.
  const int64_t even = RoundUp(bands, threads);
  const bool evens_out = bands > 1 && !SplitsWeights(gemm) && gemm.rows / even >= 3 * kMaxTileRows;
  return evens_out ? even : bands;
}

// Strips are as wide as leaves the threads enough tasks.
int64_t CountStrips(const PackedLayout& layout, int64_t bands) {
  const int64_t threads = pterun_get_available_threads(), panels = layout.panels();
  const int64_t fewest = CeilDiv(panels, MostStripPanels(layout));
  if (threads == 1) return fewest;
  const int64_t for_balance = CeilDiv(2 * kTasksPerThread * threads, layout.batches * bands);
  return std::clamp(for_balance, fewest, panels);
}

// A product over nothing is its epilogue alone.
void MultiplyNothing(const Gemm& gemm) {
  const int64_t columns = gemm.layout.columns;
  const Epilogue& epilogue = gemm.epilogue;
  for (int64_t batch = 0; batch < gemm.layout.batches; ++batch) {
    for (int64_t row = 0; row < gemm.rows; ++row) {
      const int64_t at = batch * gemm.c_batch_stride + row * gemm.c_stride;
      for (int64_t i = 0; i < columns; ++i) {
        gemm.c[at + i] = epilogue.bias ? epilogue.bias[batch * columns + i] : 0;
      }
      epilogue.Finish(gemm.c, at, columns);
    }
  }
}

void MultiplyByTiles(const Gemm& gemm) {
  const PackedLayout& layout = gemm.layout;
  Word zero_points[kPartSteps];
  const Word* padding = kZeros;
  if (gemm.window && gemm.quantized) {
    padding = zero_points;
    std::memset(zero_points, int(gemm.quantized->scales.zero_point), sizeof(zero_points));
  }
  const int64_t bands = CountBands(gemm), strips = CountStrips(layout, bands);
  const bool split_weights = SplitsWeights(gemm);
  // The groups of a convolution have their channels side by side, so they count as more strips.
  const int64_t groups = gemm.c_batch_stride < gemm.c_stride ? layout.batches : 1;
  const int64_t across = groups * strips;
  const auto run = [&](int64_t index) {
    const int64_t matrix = index / (across * bands);
    index %= across * bands;
    const int64_t strip = split_weights ? index / bands : index % across;
    const int64_t band = split_weights ? index % bands : index / across;
    RunTask(gemm, padding, matrix + strip / strips,
            PieceOf(layout.panels(), strips, strip % strips), PieceOf(gemm.rows, bands, band));
  };
  const int64_t tasks = layout.batches * strips * bands;
  if (layout.words() >= kMinTaskProducts / 2 / gemm.rows) return ParallelFor(tasks, run);
  for (int64_t index = 0; index < tasks; ++index) run(index);
}

}  // namespace

[[gnu::noinline]] void Multiply(const Gemm& gemm) {
  const PackedLayout& layout = gemm.layout;
  if (gemm.rows == 0 || layout.columns == 0 || layout.batches == 0) return;
  if (layout.rows() == 0) return MultiplyNothing(gemm);
  if (gemm.rows * layout.batches == 1 && !gemm.window && !gemm.gate.factors && !gemm.quantized) {
    return MultiplyRow({layout, gemm.b, gemm.a, gemm.c, gemm.epilogue});
  }

  if (SuitsLines(gemm)) return ConvolveByLines(gemm);
  if (gemm.window && gemm.window->IsColumn()) {
    const Window line = gemm.window->Turned();
    Gemm turned = gemm;
    turned.window = &line;
    return MultiplyByTiles(turned);
  }
  MultiplyByTiles(gemm);
}

bool TakesPlanes(const PackedLayout& layout, const Window& window) {
  return layout.batches == 1 && layout.operands == Operands::kFloat32 && SuitsLines(layout, window);
}

Dims ProductSizes(const Tensor& input, const PackedLayout& layout) {
  Dims sizes = Sizes(input);
  if (input.rank < 1 || sizes[input.rank - 1] != layout.depth) {
    Fail("cannot multiply shape ", sizes, " by shape ", Dims{layout.depth, layout.columns});
  }
  sizes[input.rank - 1] = layout.columns;
  return sizes;
}

WordRows ReadFor(Workspace& space, const PackedLayout& layout, const float* data, int64_t rows,
                 int64_t stride) {
  if (layout.operands != Operands::kBfloat16) return {data, stride};
  Word* const words = space.Take<uint32_t>(rows * layout.steps);
  if (space.is_planning()) return {};
  RoundRows(words, layout, data, rows, stride);
  return {words, layout.steps};
}

void RoundRows(Word* to, const PackedLayout& layout, const float* data, int64_t rows,
               int64_t stride) {
  const auto round = simd::Active().to_bfloat16;
  ParallelRanges(rows, layout.steps, [&](int64_t begin, int64_t end) {
    const int64_t at_once = stride == layout.depth && stride % 2 == 0 ? end - begin : 1;
    for (int64_t row = begin; row < end; row += at_once) {
      round(to + row * layout.steps, data + row * stride, at_once * layout.depth);
    }
  });
}

}  // namespace pterun
