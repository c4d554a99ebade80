#pragma once

#include <map>

#include "runtime/graph/graph.h"

namespace pterun {

// Gives memory to the mutable buffers of one program's methods. Thread-safe.
class StateStore {
 public:
  // Sets each state's memory and the graph's lock, and drops the borrowed initial contents.
  void Allocate(Graph& graph);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<StateMemory>> shared_;
  const std::shared_ptr<std::mutex> shared_lock_ = std::make_shared<std::mutex>();
};

}  // namespace pterun
