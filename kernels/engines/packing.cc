#include "kernels/engines/packing.h"

#include "runtime/support/parallel.h"

namespace pterun {

PackedLayout::PackedLayout(int64_t batches, int64_t taps, int64_t depth, int64_t columns)
    : batches(batches), taps(taps), depth(depth), columns(columns) {
  CheckedProduct(Dims{batches, taps, depth, columns});
  const simd::Kernels& kernels = simd::Active();
  padded_columns_ = RoundUp(columns, kernels.lanes);
  // Even panels: six vectors go as 3 + 3, since a narrow tile makes poor use of the registers.
  const int64_t vectors = std::max<int64_t>(padded_columns_ / kernels.lanes, 1);
  panel_width_ = CeilDiv(vectors, CeilDiv(vectors, kernels.tile_vectors)) * kernels.lanes;
}

PackedLayout::Panel PackedLayout::PanelAt(int64_t batch, int64_t index) const {
  const int64_t first = index * panel_width_;
  return {.first_column = first,
          .columns = std::min(panel_width_, columns - first),
          .width = std::min(panel_width_, padded_columns_ - first),
          .offset = (batch * padded_columns_ + first) * rows()};
}

void PackedLayout::Pack(float* packed, const Source& source) const {
  if (rows() == 0) return;
  ParallelRanges(batches * panels(), rows() * panel_width_, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t batch = index / panels();
      const Panel panel = PanelAt(batch, index % panels());
      const float* corner =
          source.data + batch * source.batch_stride + panel.first_column * source.column_stride;
      // Depth outermost, because a convolution's weights keep the taps of one channel together.
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          const float* from = corner + tap * source.tap_stride + k * source.depth_stride;
          float* to = packed + panel.offset + (tap * depth + k) * panel.width;
          if (source.column_stride == 1) {
            std::copy_n(from, panel.columns, to);
          } else {
            for (int64_t i = 0; i < panel.columns; ++i) to[i] = from[i * source.column_stride];
          }
          std::fill(to + panel.columns, to + panel.width, 0.0f);
        }
      }
    }
  });
}

}  // namespace pterun
