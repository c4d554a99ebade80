// What the sizes and strides of an as_strided call show about the layout of its input.
#pragma once

#include "runtime/reader/eager_layout.h"

namespace pterun {

struct StridedCall {
  Dims sizes;
  Dims strides;

  // How far its last element lies from its first.
  __int128 Reach() const;

  // The candidate that the strides were computed from, if they leave no doubt. A model that cuts
  // windows copies the sizes and strides of the other axes from its input.
  const EagerLayout* SourceOfStrides(const Dims& input_sizes,
                                     std::span<const EagerLayout> candidates) const;
};

}  // namespace pterun
