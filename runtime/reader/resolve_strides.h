#pragma once

#include "runtime/graph/graph.h"

namespace pterun {

// In PyTorch, as_strided addresses the memory under its input: that of the tensor which the input
// is a view of, in that tensor's layout. The operator counts its input's elements in row-major
// order. This gives each call an input for which the two agree. It must come before the passes,
// which remove the copies that end a chain of views.
void ResolveStrides(Graph& graph);

}  // namespace pterun
