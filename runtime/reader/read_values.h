#pragma once

#include "runtime/reader/graph_builder.h"
#include "runtime/reader/program.h"

namespace pterun {

// Adds a method's values to an empty graph, so that each one's id is its index in the file.
void ReadValues(const Program& program, const pte::ExecutionPlan& plan, GraphBuilder& builder);

}  // namespace pterun
