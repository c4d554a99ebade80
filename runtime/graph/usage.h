#pragma once

#include <vector>

#include "runtime/graph/graph.h"

namespace pterun {

// Who defines and reads each value, as the graph stood when this was made. Nodes are named by
// index.
class Usage {
 public:
  explicit Usage(const Graph& graph);

  // Whether every read in a call sees the same contents: the value has one definition, which comes
  // first, and nothing changes it. Only such a value may be folded, shared or read at another time.
  bool IsStable(ValueId id) const { return entries_[id].stable; }
  bool ReadsStableValues(const Graph& graph, const Node& node) const;

  // Being an output of the method counts as one.
  int reads(ValueId id) const { return entries_[id].reads; }

  // The node that reads a stable value, if there is just one read and no jump or label lies between
  // it and the definition. Otherwise -1.
  int SoleReader(ValueId id) const;

  // The node that defines a stable value, or -1.
  int Definition(ValueId id) const { return IsStable(id) ? entries_[id].definition : -1; }
  // The same, but -1 if a jump or a label lies between it and `node`.
  int DefinitionNear(ValueId id, int node) const;

  // The node's basic block: how many jumps and labels precede it.
  int block(int node) const { return blocks_[node]; }

 private:
  struct Entry {
    int definition = -1;
    int last_reader = -1;
    int reads = 0;
    bool stable = true;
  };

  std::vector<Entry> entries_;
  std::vector<int> blocks_;  // By node.
};

}  // namespace pterun
