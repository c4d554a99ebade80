#include "kernels/engines/packing.h"

#include <cstring>

#include "kernels/core/convert.h"
#include "kernels/simd/loops.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

using Panel = PackedLayout::Panel;

// Packing goes this many rows at a time, which the L1 cache holds.
constexpr int64_t kRowsAtOnce = 32;

int WeightsPerWord(Operands operands) {
  constexpr int kWeights[] = {1, 2, 2, 2, 4, 8, 4, 8};
  return kWeights[int(operands)];
}

void GatherRows(float* to, const float* from, int64_t rows, const Panel& panel,
                const PackedLayout::Source& source) {
  if (panel.columns < panel.width) std::fill_n(to, rows * panel.width, 0.0f);
  if (source.depth_stride == 1 && source.column_stride != 1) {
    return simd::ActiveLoops().transpose(to, panel.width,
                                         {from, panel.columns, rows, source.column_stride});
  }
  for (int64_t row = 0; row < rows; ++row, to += panel.width, from += source.depth_stride) {
    if (source.column_stride == 1) {
      std::memcpy(to, from, panel.columns * sizeof(float));
    } else {
      for (int64_t i = 0; i < panel.columns; ++i) to[i] = from[i * source.column_stride];
    }
  }
}

void GatherRowsAsBfloat16(float* to, const float* from, int64_t rows, const Panel& panel,
                          const PackedLayout::Source& source) {
  alignas(64) float floats[kRowsAtOnce * simd::kMaxPanelWidth];
  GatherRows(floats, from, rows, panel, source);
  if (rows % 2) std::fill_n(floats + rows * panel.width, panel.width, 0.0f);
  const auto pair = simd::Active().pair_as_bfloat16;
  for (int64_t at = 0; at < rows * panel.width; at += 2 * panel.width) {
    pair(reinterpret_cast<Word*>(to) + at / 2, floats + at, floats + at + panel.width, panel.width);
  }
}

// The rows are even in number.
template <DType kHalf>
void GatherRowsAsHalves(float* to, const float* from, int64_t rows, const Panel& panel,
                        const PackedLayout::Source& source) {
  alignas(64) float floats[kRowsAtOnce * simd::kMaxPanelWidth];
  uint16_t halves[kRowsAtOnce * simd::kMaxPanelWidth];
  GatherRows(floats, from, rows, panel, source);
  FindConverter(kHalf, PTERUN_FLOAT32)(halves, 1, floats, 1, rows * panel.width);
  const int64_t lanes = simd::Active().lanes;
  for (int64_t row = 0; row < rows; row += 2) {
    for (int64_t i = 0; i < panel.width; i += lanes) {
      for (const int64_t one : {row, row + 1}) {
        std::memcpy(to, halves + one * panel.width + i, lanes * sizeof(uint16_t));
        to += lanes / 2;
      }
    }
  }
}

decltype(&GatherRows) GatherFor(Operands operands) {
  if (operands == Operands::kFloat32ByFloat16) return GatherRowsAsHalves<PTERUN_FLOAT16>;
  if (operands == Operands::kFloat32ByBfloat16) return GatherRowsAsHalves<PTERUN_BFLOAT16>;
  return operands == Operands::kBfloat16 ? GatherRowsAsBfloat16 : GatherRows;
}

}  // namespace

// Also checks that [batches, taps, depth, columns] is a shape that a tensor may have.
static int64_t CountSteps(const Dims& sizes, Operands operands) {
  CheckedProduct(sizes);
  return CeilDiv(sizes[2], WeightsPerWord(operands));
}

PackedLayout::PackedLayout(int64_t batches, int64_t taps, int64_t depth, int64_t columns,
                           Operands operands)
    : batches(batches),
      taps(taps),
      depth(depth),
      columns(columns),
      operands(operands),
      steps(CountSteps(Dims{batches, taps, depth, columns}, operands)) {
  const simd::Kernels& kernels = simd::Active();
  padded_columns_ = RoundUp(columns, kernels.lanes);
  // Even panels: six vectors go as 3 + 3, since a narrow tile makes poor use of the registers.
  const int64_t vectors = std::max<int64_t>(padded_columns_ / kernels.lanes, 1);
  panel_width_ = CeilDiv(vectors, CeilDiv(vectors, kernels.tile_vectors)) * kernels.lanes;
}

Panel PackedLayout::PanelAt(int64_t batch, int64_t index) const {
  const int64_t first = index * panel_width_;
  return {.first_column = first,
          .columns = std::min(panel_width_, columns - first),
          .width = std::min(panel_width_, padded_columns_ - first),
          .offset = (batch * padded_columns_ + first) * rows()};
}

void PackedLayout::Pack(float* packed, const Source& source) const {
  if (rows() == 0) return;
  const int per_word = WeightsPerWord(operands);
  const auto gather = GatherFor(operands);
  ParallelRanges(batches * panels(), rows() * panel_width_, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t batch = index / panels();
      const Panel panel = PanelAt(batch, index % panels());
      const float* corner =
          source.data + batch * source.batch_stride + panel.first_column * source.column_stride;
      // Depth outermost, because a convolution's weights keep the taps of one channel together.
      for (int64_t k = 0; k < depth; k += kRowsAtOnce) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          gather(packed + panel.offset + (tap * steps + k / per_word) * panel.width,
                 corner + tap * source.tap_stride + k * source.depth_stride,
                 std::min(kRowsAtOnce, depth - k), panel, source);
        }
      }
    }
  });
}

}  // namespace pterun
