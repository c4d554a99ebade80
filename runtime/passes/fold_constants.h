#pragma once

#include "runtime/graph/graph.h"

namespace pterun {

class WeightLoader;

// FoldConstants(), which takes from `weights` the results that have been computed before.
void FoldConstantsOnce(Graph& graph, WeightLoader& weights);

}  // namespace pterun
