#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/executor/executor.h"

namespace pterun {

// An optimized graph that any number of threads can run. Concurrent calls share the weights and
// each borrow an Executor. A graph with state has a single one, so its calls take turns.
class Method {
 public:
  explicit Method(Graph graph);

  const Graph& graph() const { return graph_; }

  void Execute(std::span<const pterun_value> inputs, std::span<pterun_value> outputs,
               Observer observer);
  // Gives its states their first contents.
  void Reset();

 private:
  const Graph graph_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Executor>> idle_;
};

}  // namespace pterun
