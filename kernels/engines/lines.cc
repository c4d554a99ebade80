#include "kernels/engines/lines.h"

namespace pterun {

std::optional<LineLayout> LineLayout::Of(const Tensor& tensor, uint32_t axes) {
  const Dims order = MemoryOrder(tensor);
  if (tensor.dtype != PTERUN_FLOAT32 || Numel(tensor) == 0 || !IsDense(tensor, order)) {
    return std::nullopt;
  }
  LineLayout layout{1, 1, 1};
  for (const int64_t axis : order) {
    const int64_t size = tensor.sizes[axis];
    if (!(axes >> axis & 1)) {
      (layout.length > 1 ? layout.inner : layout.outer) *= size;
    } else if (size > 1 && layout.inner > 1) {
      return std::nullopt;
    } else {
      layout.length *= size;
    }
  }
  return layout;
}

}  // namespace pterun
