#pragma once

#include "runtime/reader/layout_tracker.h"

namespace pterun {

// In PyTorch, as_strided addresses the memory under its input: that of the tensor which the input
// is a view of, in that tensor's layout. The operator counts its input's elements in row-major
// order. This gives each call an input for which the two agree, and throws if the file does not
// say what that is. It must come before the passes, which remove the copies that end a chain of
// views.
void ResolveStrides(Graph& graph, const Provenance& provenance);

}  // namespace pterun
