#pragma once

#include "runtime/graph/usage.h"

namespace pterun {

// Counts the reads that remain as a pass removes nodes, and frees a constant at its last.
class ReadCounts {
 public:
  ReadCounts(Graph& graph, const Usage& usage) : graph_(graph) {
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      reads_.push_back(usage.reads(id));
      FreeIfUnread(id);
    }
  }

  bool IsRead(ValueId id) const { return reads_[id] > 0; }

  void Remove(Node& node) {
    graph_.ForEachRead(node, [&](ValueId id) {
      --reads_[id];
      FreeIfUnread(id);
    });
    for (const ValueId id : node.outputs) FreeIfUnread(id);
    node = {};
  }

 private:
  void FreeIfUnread(ValueId id) {
    if (!IsRead(id) && graph_.tensor(id)) graph_.values[id].tensor->storage.reset();
  }

  Graph& graph_;
  std::vector<int> reads_;
};

}  // namespace pterun
