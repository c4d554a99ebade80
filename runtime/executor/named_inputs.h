#pragma once

#include <span>
#include <vector>

#include "runtime/graph/graph.h"

namespace pterun {

// Puts the inputs of pterun_method_execute_named in the file's order.
std::vector<pterun_value> OrderInputs(const Graph& graph, bool needs_names,
                                      const char* const* names,
                                      std::span<const pterun_value> inputs);

}  // namespace pterun
