#pragma once

#include <vector>

#include "runtime/executor/step.h"

namespace pterun {

// Gives each call to the device if that has a kernel for it, and otherwise to the CPU. If the
// device has its own memory, marks the tensors that lie there, and inserts a transfer wherever a
// node needs one that lies on the other side. Returns an assignment for each node.
//
// Mutable buffers are on the device. An input is on each side that reads it, and an output is where
// it was computed: the executor moves those, since only a call says where the caller has them.
std::vector<Assignment> Place(Graph& graph, const Device& device);

}  // namespace pterun
