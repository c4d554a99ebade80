// The layouts of the results of operators that are views in eager PyTorch and copies in a file.
#pragma once

#include "runtime/reader/eager_layout.h"

namespace pterun {

// Of each output of a call with the trait VIEW, given those of its input 0, which has been changed
// in place `version` times. The input and the outputs must have declared shapes. It gives none for
// a plugin's own view.
std::vector<EagerLayouts> LayoutsOfViews(const Graph& graph, const Node& view,
                                         const EagerLayouts& input, int version);

// The argument, if it is a constant int or a list of them that a Dims can hold.
std::optional<int64_t> ConstantInt(const Graph& graph, ValueId id);
std::optional<Dims> ConstantInts(const Graph& graph, ValueId id);

}  // namespace pterun
