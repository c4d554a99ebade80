// The layouts that eager PyTorch gives to results that have memory of their own.
#pragma once

#include "runtime/reader/eager_layout.h"

namespace pterun {

struct EagerOperand {
  const DeclaredShape& shape;
  EagerLayouts layouts;
};

// `operands` are the call's tensors, in order. A call that a backend wrote has no layouts from the
// exporter: `is_translated` says so.
EagerLayouts LayoutsOfResult(const Graph& graph, const Node& call, bool is_translated,
                             std::span<const EagerOperand> operands, const DeclaredShape& result);

}  // namespace pterun
